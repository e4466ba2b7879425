"""Windowshop side by side with what one would use instead, on the same CPU cores.

make bench DATA=folder
python benchmarks/bench.py --data folder --only bert_vs_plain crawl_vs_img2dataset
"""

import argparse
import json
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from peers.comparisons import Bench
from peers.environment import BUILD, call, hardware, install, versions
from peers.inputs import require
from tabulate import tabulate

# For each: the data that it reads, the peer's package if it has one, and how it is measured.
COMPARISONS = {
    "mmsbr_vs_literal": ("cellphones", None, Bench.mmsbr),
    "srgnn_vs_recbole": ("diginetica", "recbole", partial(Bench.recbole, model="srgnn")),
    "narm_vs_recbole": ("diginetica", "recbole", partial(Bench.recbole, model="narm")),
    "sasrec_vs_recbole": ("diginetica", "recbole", partial(Bench.recbole, model="sasrec")),
    "bert_vs_plain": ("hm", None, Bench.bert),
    "googlenet_vs_plain": ("hm", None, Bench.googlenet_files),
    "crawl_vs_img2dataset": ("hm", "img2dataset", Bench.crawl),
}
OUR_PACKAGES = "windowshop", "torch", "torchvision", "transformers", "numpy", "pillow"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", default="", help="the folder that holds diginetica/, cellphones/ and hm/")
    parser.add_argument("--only", nargs="+", choices=COMPARISONS, default=list(COMPARISONS), metavar="KEY")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each measurement's seconds or inputs")
    parser.add_argument("--peers", type=Path, default=BUILD / "peers", help="where the peers are installed")
    parser.add_argument("--googlenet", type=Path, help="googlenet-1378be20.pth; without it, random weights are used")
    parser.add_argument("--out", type=Path, default=BUILD / "bench.json", help="results are merged into it")
    options = parser.parse_args()
    if options.scale <= 0:
        parser.error("--scale must be above 0")
    if options.googlenet and not options.googlenet.is_file():
        parser.error(f"{options.googlenet} is not a file")
    return options


def merged(file: Path, machine: dict[str, Any], key: str, row: dict[str, Any]) -> dict[str, Any]:
    """Earlier results stay if they are from the same hardware."""
    earlier = json.loads(file.read_text()) if file.exists() else {}
    rows = (earlier["comparisons"] if earlier.get("hardware") == machine else {}) | {key: row}
    rows = {key: rows[key] for key in COMPARISONS if key in rows}
    return {"ratios": {key: row["ratio"] for key, row in rows.items()}, "hardware": machine, "comparisons": rows}


def table(results: dict[str, Any]) -> str:
    def side(found: dict[str, Any]) -> str:
        setting = "".join(
            f" ({name.replace('_', ' ')} {found[name]})" for name in ("batch_size", "threads") if name in found
        )
        return f"{found['per_second']:,.1f}{setting}"

    rows = [
        (key, f"{row['ratio']:.2f}x", f"{row['unit']}/s", side(row["ours"]), side(row["peer"]), row["note"])
        for key, row in results["comparisons"].items()
    ]
    machine = ", ".join(f"{name} {value}" for name, value in results["hardware"].items())
    return f"{tabulate(rows, ['', 'ratio', 'of', 'ours', 'peer', ''], disable_numparse=True)}\n{machine}"


def main() -> None:
    options = parse()
    data = require(options.data, {COMPARISONS[key][0] for key in options.only})
    weights = options.googlenet and options.googlenet.absolute()
    bench = Bench(data, BUILD / "bench", options.peers, options.scale, weights)
    machine = hardware()
    for folder in bench.project, options.out.parent:
        folder.mkdir(parents=True, exist_ok=True)
    for key in options.only:
        print(key, file=sys.stderr, flush=True)
        _, peer, measure = COMPARISONS[key]
        row = measure(bench)
        row["ours"]["versions"] = row["peer"]["versions"] = versions(OUR_PACKAGES)
        if peer:
            row["peer"]["versions"] = call(
                install(options.peers), "environment:versions", packages=[peer, "torch", "numpy"]
            )
        when = {"scale": options.scale, "measured": datetime.now(UTC).isoformat(timespec="seconds")}
        results = merged(options.out, machine, key, row | when)
        options.out.write_text(json.dumps(results, indent=1))
    print(f"{table(results)}\nWritten to {options.out}")


if __name__ == "__main__":
    main()
