"""What photos and pseudo-modalities add to `blend` on H&M, without customers' histories. It needs only `models/`.

python benchmarks/photos.py LIGHT/store/datasets/hm JOINT/store/datasets/hm --keep DIR
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy import read_split

from windowshop.models.evaluation.metrics import gains, target_ranks
from windowshop.models.recommenders import create
from windowshop.models.settings import BlendSettings
from windowshop.models.statistics import Resampled
from windowshop.models.trial import Split

HIDDEN = 0.1
WITHOUT = {"light": (), "joint": (), "no photos": ("image",), "no pseudo": ("pseudo",)}


def ranks(split: Split, without: tuple[str, ...], seed: int) -> np.ndarray:
    """(2, examples): of the targets among all products, and among those that have a photo."""
    model = create(BlendSettings(without=without), split.catalogue, repeats=split.repeats, seed=seed)
    model.fit(split.train, split.validation)
    examples = split.test.examples()
    examples = replace(examples, context=examples.context.anonymous())
    items, scores = model.top(examples, 20, split.catalogue.vectors["image"].present)
    found = (items == examples.targets[:, None]) & np.isfinite(scores)
    return np.stack([target_ranks(model, examples), np.where(found.any(1), found.argmax(1) + 1, np.inf)])


def compare(found: dict[str, list[np.ndarray]], split: Split) -> None:
    examples = split.test.examples()
    has_photo = split.catalogue.vectors["image"].present[examples.targets]
    subsets = {
        "all targets": (0, slice(None)),
        "unseen targets": (0, split.train.counts(len(split.catalogue))[examples.targets] == 0),
        "targets without a photo": (0, ~has_photo),
        "only products with a photo": (1, has_photo),
    }
    for title, (among, rows) in subsets.items():
        hits = {name: [gains(run[among, rows], "hit@20") for run in runs] for name, runs in found.items()}
        resampled = Resampled(hits, examples.starts[rows])
        print(f"{title}, {resampled.examples:,} examples")
        for name, runs in found.items():
            mrr = 100 * np.mean([gains(run[among, rows], "mrr@20") for run in runs])
            gap = resampled.difference("joint", name).scaled(100)
            lead = "" if name == "joint" else f"; joint leads by {gap.value:.2f} ({gap.low:.2f} to {gap.high:.2f})"
            print(f"  {name}: {100 * resampled.interval(name).value:.2f} / {mrr:.2f}{lead}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("light", type=Path, help="after the `item_features` asset has been materialised")
    parser.add_argument("joint", type=Path, help="likewise")
    parser.add_argument("--keep", type=Path, required=True, help="holds each fit's ranks, so that none is repeated")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    light, joint = (read_split(folder, HIDDEN) for folder in (options.light, options.joint))
    options.keep.mkdir(parents=True, exist_ok=True)
    found: dict[str, list[np.ndarray]] = {name: [] for name in WITHOUT}
    for name, without in WITHOUT.items():
        for seed in range(options.seeds):
            if not (file := options.keep / f"{name}-{seed}.npy".replace(" ", "_")).exists():
                np.save(file, ranks(light if name == "light" else joint, without, seed))
            found[name].append(np.load(file))
    compare(found, joint)


if __name__ == "__main__":
    main()
