"""Windowshop side by side with what one would use instead and with release 0.3.0, on the same CPU cores.

make bench DATA=folder
python benchmarks/bench.py --data folder --only bert_vs_plain crawl_vs_img2dataset
python benchmarks/bench.py --data folder --only request_vs_release fit_hm_vs_release --work kept
"""

import argparse
import json
import sys
import tempfile
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from peers.comparisons import Bench
from peers.environment import BUILD, call, hardware, install, versions
from peers.inputs import require
from peers.release.rows import Releases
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
    "fit_diginetica_vs_release": ("diginetica", None, lambda bench: Releases(bench).fit("diginetica")),
    "request_vs_release": ("diginetica", None, lambda bench: Releases(bench).request()),
    "batch_vs_release": ("diginetica", None, lambda bench: Releases(bench).batch()),
    "http_vs_release": ("diginetica", None, lambda bench: Releases(bench).http()),
    "command_vs_release": ("diginetica", None, lambda bench: Releases(bench).command_line()),
    "start_vs_release": ("diginetica", None, lambda bench: Releases(bench).start()),
    "fit_hm_vs_release": ("hm", None, lambda bench: Releases(bench).fit("hm")),
    "night_vs_release": ("hm", None, lambda bench: Releases(bench).night()),
    "request_vs_rectools": ("diginetica", "rectools", lambda bench: Releases(bench).rectools()),
    "large_catalogue": (None, None, lambda bench: Releases(bench).large()),
}
OUR_PACKAGES = "windowshop", "torch", "torchvision", "transformers", "numpy", "numba", "pillow"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", default="", help="the folder that holds diginetica/, cellphones/ and hm/")
    parser.add_argument("--only", nargs="+", choices=COMPARISONS, default=list(COMPARISONS), metavar="KEY")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each measurement's seconds or inputs")
    parser.add_argument("--peers", type=Path, default=BUILD / "peers", help="where the peers are installed")
    parser.add_argument("--googlenet", type=Path, help="googlenet-1378be20.pth; without it, random weights are used")
    parser.add_argument("--work", type=Path, help="keeps each release's fits and nights, for later runs to reuse")
    parser.add_argument("--encoded", type=Path, help="an H&M project that was run with `light`, to spare the encoding")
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
        return found["shown"] if "shown" in found else f"{found['per_second']:,.1f}/s{setting}"

    rows = [
        (key, row["ratio"] and f"{row['ratio']:.2f}x", row["unit"], side(row["ours"]), side(row["peer"]), row["note"])
        for key, row in results["comparisons"].items()
    ]
    machine = ", ".join(f"{name} {value}" for name, value in results["hardware"].items())
    return f"{tabulate(rows, ['', 'ratio', 'of', 'ours', 'peer', ''], disable_numparse=True)}\n{machine}"


def main() -> None:
    options = parse()
    data = require(options.data, {COMPARISONS[key][0] for key in options.only} - {None})
    weights, encoded = (path and path.absolute() for path in (options.googlenet, options.encoded))
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(options.work or temporary).absolute()
        measure_all(Bench(data, BUILD / "bench", options.peers, options.scale, weights, work, encoded), options)


def measure_all(bench: Bench, options: argparse.Namespace) -> None:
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
