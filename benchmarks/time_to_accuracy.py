"""On Cellphones, the time that a peer takes to its best validation hit@20, against ours to the same accuracy.

python benchmarks/time_to_accuracy.py --data folder --minutes 15
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from peers.environment import BUILD, call, hardware, install
from peers.inputs import exported, prepared, require
from tabulate import tabulate

from windowshop.models.settings import SETTINGS

PEERS = {"srgnn": "recbole", "sasrec": "rectools"}
# The peers pad every session to their longest. Ours keeps its default, and they get a length that is just enough.
WHOLE_SESSIONS = 0.99


def best_point(run: dict[str, Any]) -> dict[str, float]:
    return max(run["curve"], key=lambda point: point["hit@20"])


def compared(runs: dict[int, dict[str, Any]], ours: list[dict[str, float]]) -> dict[str, Any]:
    batch_size = max(runs, key=lambda size: best_point(runs[size])["hit@20"])
    best = best_point(runs[batch_size])
    equal = next((point for point in ours if point["hit@20"] >= best["hit@20"]), None)
    return {
        "peer's hit@20": best["hit@20"],
        "which is": "its best" if runs[batch_size]["converged"] else "what it had reached at the cap",
        "batch size": batch_size,
        "peer's seconds": best["seconds"],
        "our seconds": equal and equal["seconds"],
        "our hit@20 then": equal and equal["hit@20"],
        "ratio": equal and best["seconds"] / equal["seconds"],
        "our best hit@20": best_point({"curve": ours})["hit@20"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", default="", help="the folder that holds cellphones/")
    parser.add_argument("--minutes", type=float, default=15, help="the cap on each of a peer's runs")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[128], help="a run for each; the best counts")
    parser.add_argument("--only", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--peers", type=Path, default=BUILD / "peers", help="where the peers are installed")
    options = parser.parse_args()
    if options.minutes <= 0:
        parser.error("--minutes must be above 0")
    data = require(options.data, {"cellphones"})
    project = BUILD / "bench"
    python = install(options.peers)
    sessions = exported(prepared(data, project, "cellphones"))
    length = int(np.quantile([len(items) - 1 for items in sessions["train"]], WHOLE_SESSIONS, method="higher"))
    rows = {}
    for model in options.only:
        size = SETTINGS[model]().model_dump() | {"max_length": length}
        given = {"sessions": sessions, "model": model, "ours": size, "cap": 60 * options.minutes}
        runs = {n: call(python, f"with_{PEERS[model]}:curve", **given, batch_size=n) for n in options.batch_sizes}
        ours = call(sys.executable, "ours:curve", data=data, project=project, name="cellphones", model=model)
        key = f"{model}_vs_{PEERS[model]}"
        rows[key] = compared(runs, ours)
        versions = call(python, "environment:versions", packages=[PEERS[model], "torch"])
        record = rows[key] | {"minutes": options.minutes, "peer's max_length": length, "peer": runs, "ours": ours}
        file = BUILD / f"time_to_accuracy.{key}.json"
        file.write_text(json.dumps(record | {"versions": versions, "hardware": hardware()}, indent=1))
        print(f"Curves are in {file}", file=sys.stderr)
    print(tabulate([{"": key} | row for key, row in rows.items()], "keys", floatfmt=".4g", missingval="not reached"))


if __name__ == "__main__":
    main()
