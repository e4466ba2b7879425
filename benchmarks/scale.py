"""Trains, evaluates, saves and serves a model on a large generated shop. It needs only `models/`.

python benchmarks/scale.py blend --items 500000 --events 10000000
"""

import argparse
import itertools
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from accuracy import parse_model

from windowshop.models import load
from windowshop.models.data.catalogue import MODALITIES, Catalogue, Vectors
from windowshop.models.data.sessions import Sessions
from windowshop.models.evaluation.metrics import evaluate
from windowshop.models.recommenders import create
from windowshop.models.saved_model import SavedModel
from windowshop.models.training.batches import Batches

SHELF = 50  # items; a session keeps to one shelf, and shelves differ in popularity


def generate(items: int, events: int) -> tuple[Catalogue, Sessions]:
    random = np.random.default_rng(0)
    shelves = np.arange(items) // SHELF
    centres = random.standard_normal((shelves[-1] + 1, 64), dtype=np.float32)[shelves]
    vectors = {
        name: Vectors((centres + random.standard_normal(centres.shape, dtype=np.float32)) / 11, np.ones(items, bool))
        for name in MODALITIES
    }
    ids = [f"{item:09}" for item in range(items)]
    offered = np.ones(items, bool)
    catalogue = Catalogue(ids, random.integers(1, 101, items), shelves % 1000 + 1, offered, vectors)
    lengths = 1 + random.geometric(0.25, events // 5)
    chosen = (random.random(len(lengths)) ** 2 * (items // SHELF)).astype(np.int64).repeat(lengths)
    seen = chosen * SHELF + (random.random(len(chosen)) ** 2 * SHELF).astype(np.int64)
    return catalogue, Sessions(seen, np.concatenate([[0], lengths.cumsum()]), np.ones_like(lengths))


@contextmanager
def timed(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{name}: {time.perf_counter() - started:.1f} s, peak memory so far {peak:.1f} GB", flush=True)


def time_epochs(steps: int | None) -> None:
    """From now on each epoch prints the time of a step, and ends after `steps`."""
    whole_epoch = Batches.epoch

    def epoch(batches: Batches) -> Iterator[object]:
        moments = []
        for packed in itertools.islice(whole_epoch(batches), steps):
            moments.append(time.perf_counter())
            yield packed
        print(
            f"  {len(moments):,} of {batches.per_epoch:,} steps, {1000 * np.diff(moments).mean():.1f} ms each",
            flush=True,
        )

    Batches.epoch = epoch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a name, and settings as for accuracy.py")
    parser.add_argument("--items", type=int, default=500_000)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--epochs", type=int, help="by default, as many as validation chooses")
    parser.add_argument("--steps", type=int, help="cut each epoch short, which changes its time but not its memory")
    parser.add_argument("--examples", type=int, default=10_000, help="to evaluate on")
    options = parser.parse_args()
    time_epochs(options.steps)
    catalogue, sessions = generate(options.items, options.events)
    print(f"{len(catalogue):,} items, {len(sessions.items):,} events")
    train = sessions[: -options.examples]
    test = sessions[-options.examples :].examples().sample(options.examples, 0)
    model = create(parse_model(options.model), catalogue, repeats=True)
    counts = train.counts(len(catalogue))
    with timed("fit"):
        older = len(train) * 9 // 10
        training = model.fit(train[:older], train[older:], epochs=options.epochs)
    with timed("refit"):
        model = model.refitted(train, catalogue, training)
    with timed(f"evaluating {len(test):,} examples"):
        print(f"  hit@20 {evaluate(model, test, counts > 0).metrics['hit@20']:.1%}")
    with tempfile.TemporaryDirectory() as folder:
        with timed("saving"):
            SavedModel(options.model.split()[0], model, counts, {}).save(Path(folder))
        del model
        with timed("loading"):
            saved = load(folder)
    with timed("100 sessions, one at a time"):
        for first in range(100):
            saved.recommend(catalogue.ids[first : first + 3])


if __name__ == "__main__":
    main()
