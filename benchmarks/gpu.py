"""Training speed on the best device, with default settings. It needs only `models/`.

python benchmarks/gpu.py --mmsbr HOME/store/datasets/cellphones --blend HOME/store/datasets/diginetica
"""

import argparse
import time
from pathlib import Path

import torch
from accuracy import figures, read_split

from windowshop.models.recommenders import create
from windowshop.models.settings import BlendSettings, MmsbrSettings
from windowshop.models.trial import run_trial

EPOCHS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mmsbr", type=Path, action="append", default=[], metavar="FOLDER")
    parser.add_argument("--blend", type=Path, action="append", default=[], metavar="FOLDER")
    options = parser.parse_args()
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "No GPU", f"with torch {torch.__version__}")
    for folder in options.blend:  # first, so that it pays for starting CUDA as a user's fit would
        found = figures(run_trial(BlendSettings(), read_split(folder), 0))
        print(f"blend on {folder.name}:", ", ".join(f"{name} {value:.2f}" for name, value in found.items()))
    for folder in options.mmsbr:
        split = read_split(folder)
        started = time.perf_counter()
        curve = create(MmsbrSettings(), split.catalogue, repeats=split.repeats).fit(split.train, epochs=EPOCHS).curve
        examples = len(split.train.items) - len(split.train)
        whole = time.perf_counter() - started
        later = examples * (EPOCHS - 1) / (curve[-1]["seconds"] - curve[0]["seconds"])
        print(f"MMSBR on {folder.name}: {later:,.0f} examples/s after the first epoch;", end=" ")
        print(f"{examples * EPOCHS / whole:,.0f} over {EPOCHS} epochs with setting up")


if __name__ == "__main__":
    main()
