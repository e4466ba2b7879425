"""Nightly runs of a generated shop whose exports are damaged now and then, beside an undamaged twin.

python benchmarks/nights [--seed 0]                             60 nights of blend
python benchmarks/nights --each --models sknn --features none   each kind of damage once

After each night both served models answer the same fresh sessions of the next day. `before` is the hit@20 of the model
that was served before a damaged night, which is what holding it would give. The exit status is 1 if the served hit@20
falls more than 5% below the twin's, or a whole export is not published.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from nights import verdict
from nights.damage import DAMAGES
from nights.project import has_strict
from nights.simulation import WARM_UP, Options, Simulation


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="decides the shop and the order of damage")
    add("--nights", type=int, help=f"default: 60; with --each {WARM_UP + 2}, of which the last but one is damaged")
    add("--first-night", type=int, default=1, help="the sale opens on night 14, the season on 32, the holiday on 48")
    add("--models", nargs="+", default=["blend"])
    add("--small-blend", action="store_true", help="a narrower blend, which takes about a third of the time")
    add("--features", default="light")
    add("--sessions-per-day", type=int, default=200)
    add("--growing", action="store_true", help="a log that only grows, in place of the last 28 days")
    add("--no-photos", dest="photos", action="store_false")
    add("--only", nargs="+", choices=DAMAGES, metavar="DAMAGE", help=", ".join(DAMAGES).replace("%", "%%"))
    add("--each", action="store_true", help="try each kind of damage once, from one warmed-up project")
    add("--cache", type=Path, default=Path.home() / ".cache/windowshop-nights", help="of the twin's results")
    add("--fresh-twin", action="store_true", help="run the twin even if its results are cached")
    add("--keep", type=Path, metavar="DIR", help="leave the projects in this new folder")
    arguments = parser.parse_args()
    if arguments.nights is None:
        arguments.nights = WARM_UP + 2 if arguments.each else 60
    if arguments.nights < 3 or arguments.first_night < 1:
        parser.error("--nights must be at least 3, and --first-night at least 1")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists already")
    return arguments


def main(arguments: argparse.Namespace, folder: Path) -> int:
    options = Options(**{name: getattr(arguments, name) for name in Options.__annotations__})
    simulation = Simulation(options, folder, arguments.cache, keep=bool(arguments.keep))
    numbers = range(options.first_night, options.first_night + arguments.nights)
    twin_code = None if arguments.fresh_twin else simulation.load_twin(numbers)

    print(verdict.HEADER)
    pairs = []
    for night in (simulation.each if arguments.each else simulation.in_sequence)(numbers, arguments.only):
        pairs.append((night, simulation.twin(night.number)))
        print(verdict.line(*pairs[-1]), flush=True)
    simulation.save_twin()

    worst = min(pairs, key=lambda pair: verdict.ratio(*pair))
    last, last_twin = pairs[-1]
    faults = [fault for pair in pairs for fault in verdict.faults(*pair, strict=has_strict())]
    print(f"\nLowest ratio: {verdict.ratio(*worst):.3f}, on night {worst[0].number} ({worst[0].label or 'whole'}).")
    print(f"The store ends at {last.megabytes:.1f} MB, and the twin's at {last_twin.megabytes:.1f} MB.")
    if twin_code not in (None, simulation.code):
        print("The twin's results are cached from other code of Windowshop; --fresh-twin runs it again.")
    print(f"Faults: {len(faults)}", *faults, sep="\n  ")
    return int(bool(faults))


if __name__ == "__main__":
    arguments = parse()
    with tempfile.TemporaryDirectory(prefix="nights-") as temporary:
        sys.exit(main(arguments, (arguments.keep or Path(temporary)).resolve()))
