"""Takes a large generated shop through the whole pipeline, and then through each command that reads its models.

python benchmarks/large_shop.py DIR --steps 100 --examples 5000
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

# Distinct ones, which keeps the encoders quick. Every item still gets its own row of vectors.
TEXTS = 5000
PHOTOS = 1000
WORDS = "red blue linen wool slim boots shirt lamp mug sofa kids winter oak silk"
MODELS = "blend", "mmsbr"
CONFIG = """
[datasets.shop]
source = "files"
events = {{ path = "events.parquet", session = "visit", item = "sku", time = "moment" }}
items = {{ path = "items.parquet", item = "sku", text = "title", category = "group", price = "price", image = "photo" }}
features = "light"
models = ["blend", "mmsbr"]
settings.blend.max_epochs = 1
settings.mmsbr.max_epochs = 1
split = "{split}"
"""


def write_shop(project: Path, items: int, events: int, examples: int | None) -> None:
    from scale import SHELF, generate

    (catalogue, sessions) = generate(items, events)
    random = np.random.default_rng(0)
    ids = pa.array(catalogue.ids)
    shelves = np.arange(items) // SHELF
    titles = pa.array(" ".join(random.choice(WORDS.split(), 5)) for _ in range(TEXTS))
    (project / "photos").mkdir(parents=True)
    for photo in range(PHOTOS):
        Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).resize((64, 64)).save(
            project / f"photos/{photo}.jpg"
        )
    listing = {
        "sku": ids,
        "title": titles.take(shelves % TEXTS),
        "group": catalogue.categories,
        "price": catalogue.price_levels,
        "photo": [f"photos/{photo}.jpg" for photo in random.integers(0, PHOTOS, items)],
    }
    pq.write_table(pa.table(listing), project / "items.parquet")
    moments = np.datetime64("2025-01-01T00:00:00") + np.arange(len(sessions.items))
    visits = np.arange(len(sessions)).repeat(sessions.lengths)
    pq.write_table(
        pa.table({"visit": visits, "sku": ids.take(sessions.items), "moment": moments}), project / "events.parquet"
    )
    asked = sessions[:1000]
    pq.write_table(
        pa.table({"session_id": visits[: len(asked.items)], "item_id": ids.take(asked.items)}), project / "in.parquet"
    )
    tests = min(100_000, round(1_000_000 * (examples or events) / events))
    (project / "windowshop.toml").write_text(CONFIG.format(split=f"700000:{300_000 - tests}:{tests}"))


def run(project: Path, steps: int | None, examples: int | None) -> None:
    from scale import time_epochs

    from windowshop.models.data.sessions import Prefixes
    from windowshop.models.recommenders.blend.training.ranker import RankerExamples
    from windowshop.pipelines.config.dataset import load_config
    from windowshop.pipelines.orchestration.runner import run_dataset
    from windowshop.pipelines.progress import showing_progress

    def show(step: str) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{time.perf_counter() - started:7.0f} s, peak memory so far {peak:4.1f} GB; now {step}", flush=True)

    def add_and_occupy(buffer: RankerExamples, *given: object) -> None:
        """Fewer examples must not take less memory, and pages that were never written take none."""
        first = not buffer.added
        add(buffer, *given)
        if first:
            buffer.features[buffer.added :] = 0

    time_epochs(steps)
    if examples:
        sample = Prefixes.sample
        add = RankerExamples.add
        Prefixes.sample = lambda prefixes, size, seed: sample(prefixes, min(size, examples), seed)
        RankerExamples.add = add_and_occupy
    started = time.perf_counter()
    with showing_progress(lambda record: show(record.getMessage())):
        summary = run_dataset(load_config(project)["shop"])
    show(f"done: {summary.counts}")


def command(project: Path, *arguments: str) -> None:
    started = time.perf_counter()
    program = Path(sys.executable).with_name("windowshop")
    _, status, usage = os.wait4(subprocess.Popen([program, *arguments], cwd=project, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed.")
    seconds = time.perf_counter() - started
    peak = usage.ru_maxrss * 1024 / 1e9
    print(f"{' '.join(arguments)}: {seconds:.1f} s, {peak:.1f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path, help="the shop is generated there, unless it has been already")
    parser.add_argument("--items", type=int, default=500_000)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--steps", type=int, help="cut each epoch short")
    parser.add_argument("--examples", type=int, help="score only about so many at each point")
    options = parser.parse_args()
    project = options.project.absolute()
    # Each in a process of its own, so that its memory is counted alone.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        if not (project / "windowshop.toml").exists():
            pool.submit(write_shop, project, options.items, options.events, options.examples).result()
        pool.submit(run, project, options.steps, options.examples).result()
    for model in MODELS:
        command(project, "recommend", "--model", model, "000000007")
        command(project, "recommend", "--model", model, "--sessions", "in.parquet", "--out", "out.parquet")
    for name in "run", "check", "report", "status":
        command(project, name)


if __name__ == "__main__":
    main()
