"""Time a first run, a second run and serving, for a folder that holds `windowshop.toml` and has no store yet.

python benchmarks/pipeline.py DIR
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from windowshop.models import load

SESSIONS = 10_000


def command(label: str, project: Path, *arguments: object) -> str:
    program = Path(sys.executable).with_name("windowshop")
    started = time.perf_counter()
    output = subprocess.run(
        [program, *map(str, arguments), "-C", project], stdout=subprocess.PIPE, check=True, text=True
    )
    print(f"{label}: {time.perf_counter() - started:.1f} s", flush=True)
    return output.stdout


def serve(project: Path, dataset: str, model: str) -> None:
    tables = project / "store" / "datasets" / dataset
    sessions = pq.read_table(tables / "sessions.parquet")["items"][-SESSIONS:].combine_chunks()
    ids = pq.read_table(tables / "items.parquet")["item_id"].take(sessions.flatten())
    options = "recommend", "--dataset", dataset, "--model", model
    command("  one session, command line", project, *options, ids[0])
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(pa.table({"session_id": pc.list_parent_indices(sessions), "item_id": ids}), f"{folder}/in")
        command(
            f"  {len(sessions):,} sessions, file",
            project,
            *options,
            "--sessions",
            f"{folder}/in",
            "--out",
            f"{folder}/out",
        )
    saved = load(project / "store" / "models" / dataset / model)
    queries = ids[:1002].to_pylist()
    started = time.perf_counter()
    for start in range(len(queries) - 2):
        saved.recommend(queries[start : start + 3])
    print(f"  one session, Python: {1000 * (time.perf_counter() - started) / (len(queries) - 2):.2f} ms")


def main(project: Path) -> None:
    if (project / "store").exists():
        sys.exit(f"{project} has a store, so its first run would not be a first run.")
    first = json.loads(command("first run", project, "run", "--json"))["datasets"]
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9:.2f} GB")
    second = json.loads(command("second run", project, "run", "--json"))["datasets"]
    for dataset, summary in first.items():
        print(f"{dataset}: {summary['counts']}\ncomputed {summary['computed']}\nand then {second[dataset]['computed']}")
        for name, model in summary["models"].items():
            shown = {key: model[key] for key in ("hit@20", "mrr@20", "epochs", "train_seconds", "refit_seconds")}
            print(f"{name}: {shown}\n  unseen targets: {model['slices'].get('unseen target')}")
            serve(project, dataset, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
