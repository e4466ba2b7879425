"""A very small shop on disk, and the command line run on it."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import standins
import tomlkit
from click.testing import CliRunner

from windowshop.pipelines.cli import main

PROGRAM = str(Path(sys.executable).with_name("windowshop"))
NOUNS = ("boot", "scarf", "kettle", "pillow")
COLOURS = ("red", "blue", "green", "black", "white", "pink")
IDS = [f"{number:03}" for number in range(24)]  # 023 is never bought; 000 has no photo and 001 no text


def make_shop(project, **keys):
    (project / "photos").mkdir(parents=True)
    products = []
    for number, item in enumerate(IDS):
        noun = NOUNS[number // 6]
        products.append([item, "" if number == 1 else f"{COLOURS[number % 6]} {noun}", noun, 5 + number])
        if number:
            standins.photo(number).save(project / "photos" / f"{item}.jpg")
    write_csv(project / "products.csv", [["sku", "title", "type", "price"], *products])

    random, events = np.random.default_rng(0), [["customer_id", "sku", "timestamp"]]
    for session in range(200):
        shelf = [item for item in IDS[session % 4 * 6 :][:6] if item != "023"]
        for step, item in enumerate(random.choice(shelf, 3, replace=False)):
            events.append([f"u{session}", item, f"2024-03-{session // 10 + 1:02} {session % 10 + 8:02}:0{step}:00"])
    write_csv(project / "events.csv", events)
    configure(project, **keys)
    return project


def configure(project, *, events=None, items=None, **keys):
    table = {
        "source": "files",
        "features": "none",
        "models": ["sknn", "spop"],
        "settings": {"mmsbr": {"max_epochs": 3, "width": 16, "layers": 1}},
        "events": {"path": "events.csv", "user": "customer_id", "item": "sku", "time": "timestamp"} | (events or {}),
        "items": {"path": "products.csv", "item": "sku", "text": "title", "category": "type", "price": "price"}
        | {"image": "photos/{sku}.jpg"}
        | (items or {}),
    }
    (project / "windowshop.toml").write_text(tomlkit.dumps({"datasets": {"shop": table | keys}}))


def write_csv(path, rows, mode="w"):
    with path.open(mode, newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def windowshop(project, *arguments, ok=True):
    result = CliRunner().invoke(main, [*map(str, arguments), "-C", str(project)], catch_exceptions=False)
    assert (result.exit_code == 0) == ok, result.output
    return result


def run(project, dataset="shop"):
    return json.loads(windowshop(project, "run", "--json").stdout)["datasets"][dataset]
