"""A shop as time passes: new events, and the steps from its files to a published model, called without Dagster."""

import shutil
from pathlib import Path

import numpy as np
from shop import IDS, write_csv
from stepwise import embed

from windowshop.models import load
from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.steps.models import publishing, training
from windowshop.storage.store.registry import Registry

STORED = Path(__file__).parents[1] / "stored"


def released_project(folder, release="0.1.0"):
    """The shop of shop.py and a tiny text encoder, with the store that this release made of them."""
    shutil.copytree(STORED / "shop", folder)
    return shutil.copytree(STORED / release, folder, dirs_exist_ok=True)


def advance(project):
    """Return how many models were trained."""
    embed(project)
    data = load_config(project)["shop"]
    publishing.refresh_served(data)
    trained = sum(not training.train(data, name).reused for name in data.models)
    publishing.decide(data)
    return trained


def registry(project):
    return Registry(project / "store/models/shop")


def served(project, model=""):
    return load(project / "store/models/shop" / model)


def decision(project):
    return registry(project).history().decision


def add_sessions(project, month, count, shelf=lambda session: IDS[session % 4 * 6 :][:5]):
    random, rows = np.random.default_rng(month), []
    for session in range(count):
        hour = f"2024-{month:02}-{session // 20 + 1:02} {session % 20:02}"
        items = random.choice(shelf(session), 3, replace=False)
        rows += [[f"m{month}-{session}", item, f"{hour}:0{step}:00"] for step, item in enumerate(items)]
    write_csv(project / "events.csv", rows, "a")


def edit_products(project, change):
    header, *rows = (line.split(",") for line in (project / "products.csv").read_text().splitlines())
    write_csv(project / "products.csv", [header, *change(rows)])
