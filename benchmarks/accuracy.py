"""Trains and tests models on a data set's stored split. It needs only `models/`, so it runs on a bare GPU machine.

python benchmarks/accuracy.py HOME/store/datasets/diginetica blend 'blend without=["category"]' --seeds 3
"""

import argparse
import json
import resource
import tomllib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.timeline import Timeline
from windowshop.models.recommenders import plugin_settings
from windowshop.models.settings import SETTINGS, ModelSettings
from windowshop.models.trial import Split, Trial, run_trial


def read_split(folder: Path, hide_items: float = 0) -> Split:
    facts = json.loads((folder / "sessions.json").read_bytes())["facts"]
    sessions = pq.read_table(folder / "sessions.parquet")
    timeline = folder / "timeline.parquet"
    split = Split.of(
        sessions,
        Catalogue.from_arrow(pq.read_table(folder / "item_features.parquet")),
        repeats=facts["repeats"] == "keep",
        published=facts["protocol"] == "prepared",
        timeline=Timeline.from_arrow(pq.read_table(timeline), sessions) if timeline.exists() else None,
    )
    return split.hiding(hide_items) if hide_items else split


def parse_model(text: str) -> ModelSettings:
    """A name or module:Class, and then settings as in TOML, parted by spaces."""
    name, *keys = text.split()
    return (plugin_settings(name) if ":" in name else SETTINGS[name]).model_validate(tomllib.loads("\n".join(keys)))


def figures(trial: Trial) -> dict[str, float]:
    record = trial.record
    return {
        "hit@20": 100 * record.test["hit@20"],
        "mrr@20": 100 * record.test["mrr@20"],
        "unseen hit@20": 100 * record.slices.get("unseen target", {}).get("hit@20", 0),
        "validation ndcg@20": 100 * record.validation["ndcg@20"],
        "epochs": record.epochs or 0,
        "fit seconds": record.train_seconds + record.refit_seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="after the `item_features` asset has been materialised")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--hide-items", type=float, default=0)
    options = parser.parse_args()
    split = read_split(options.folder, options.hide_items)
    for model in options.models:
        runs = [figures(run_trial(parse_model(model), split, seed)) for seed in range(options.seeds)]
        means = ", ".join(f"{name} {np.mean([run[name] for run in runs]):.2f}" for name in runs[0])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{model}: {means}; peak memory so far {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
