"""The rows of `make bench` about answering and retraining. Each release is fitted once on a data set."""

import json
import shutil
import sys
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from statistics import mean, median
from threading import Timer
from typing import Any

import load
import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tomlkit

from peers.comparisons import Bench, Row
from peers.environment import call, install
from peers.inputs import HM, exported, prepared
from peers.release.sides import Release, ask, swappable
from peers.timing import rate
from windowshop.models.settings import SETTINGS

REQUESTS = 1000
BATCH = 10_000
RATE = 2000
LOAD_SECONDS = 15
STARTS = 5
LARGE_ITEMS = 500_000
LARGE_EVENTS = 2_000_000
LARGE_RATE = 200  # low enough that few requests wait for another
HM_MODELS = ["blend", "sknn", "spop"]
CACHES = "vectors", "images"


class Releases:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._work = bench.work / f"scale-{bench.scale:g}" if bench.scale != 1 else bench.work
        self._ours = Release.present(self._work)

    def request(self) -> Row:
        return self._compare("requests", "diginetica", self._request)

    def batch(self) -> Row:
        return self._compare("sessions", "diginetica", lambda release: self._probe(release, "batch", BATCH))

    def http(self) -> Row:
        def measure(release: Release) -> Row:
            project = release.work / "diginetica"
            queries = [{"items": session} for session in self._sessions]
            seconds = LOAD_SECONDS * self._bench.scale
            with (
                swappable(project / "store/models/diginetica") as swap,
                release.serving(project, queries[0]) as running,
            ):
                (timer := Timer(seconds / 3, swap)).start()
                found = load.steady(running[1], queries, RATE, seconds)
                timer.join()
            spread = {f"p{share}_ms": found.milliseconds(share) for share in (50, 90, 99, 100)}
            errors = found.errors.total()
            shown = (
                f"{found.rate:,.0f}/s, p90 {spread['p90_ms']:,.1f} ms, {errors} errors, {len(found.versions)} versions"
            )
            return {"per_second": found.rate, **spread, "errors": found.errors, "shown": shown}

        return self._compare(f"answers to {RATE:,} requests", "diginetica", measure)

    def command_line(self) -> Row:
        def measure(release: Release) -> float:
            return release.command(release.work / "diginetica", "recommend", *self._sessions[0])[0]

        return self._compare("commands", "diginetica", lambda release: self._repeated(measure, release))

    def start(self) -> Row:
        def measure(release: Release) -> float:
            started = time.perf_counter()
            with release.serving(release.work / "diginetica", {"items": self._sessions[0]}):
                return time.perf_counter() - started

        return self._compare("starts", "diginetica", lambda release: self._repeated(measure, release))

    def fit(self, name: str) -> Row:
        def measure(release: Release) -> Row:
            blend = self._fitted(release, name)["models"]["blend"]
            return _taking(blend["train_seconds"] + blend["refit_seconds"])

        return self._compare("fits", name, measure)

    def night(self) -> Row:
        def measure(release: Release) -> Row:
            def run(project: Path) -> Row:
                shutil.copytree(release.work / "hm", project, dirs_exist_ok=True)
                shutil.copy(self._bench.data / "hm" / HM["events"]["path"], project)
                seconds, output = release.command(project, "run", "--json")
                return {"seconds": seconds, "summary": json.loads(output)["datasets"]["hm"]}

            night = release.once("night", run)
            return _taking(night["seconds"]) | {key: night["summary"].get(key) for key in ("computed", "decision")}

        row = self._compare("runs", "hm", measure)
        return row | {"note": f"{row['note']} the night before; {', '.join(HM_MODELS)}"}

    def large(self) -> Row:
        items, events = (int(count * min(1, self._bench.scale)) for count in (LARGE_ITEMS, LARGE_EVENTS))

        def publish(project: Path) -> Row:
            given = {"project": project, "items": items, "events": events}
            return call(sys.executable, "release.large:publish", self._ours.packages, **given)

        made = self._ours.once("large", publish)
        queries = [{"items": session} for session in made["sessions"]]
        with self._ours.serving(self._ours.work / "large", queries[0], "--workers", "2") as (process, port):
            lists = [ask(port, query) for query in queries]
            found = load.steady(port, queries, LARGE_RATE, LOAD_SECONDS * self._bench.scale)
            parent = psutil.Process(process)
            memory = sum(one.memory_full_info().pss for one in (parent, *parent.children())) / 1e9
        share = mean(len({*got} & {*exact}) / len(exact) for got, exact in zip(lists, made["exact"], strict=True))
        hits = [
            100 * mean(target in row for target, row in zip(made["targets"], rows, strict=True))
            for rows in (lists, made["exact"])
        ]
        ours = _taking(found.milliseconds(50) / 1000) | {"exact_share": share, "pss_gb": memory, "errors": found.errors}
        note = f"{items:,} items, {events:,} events; {share:.1%} of the exact top 20; hit@20 {hits[0]:.2f}, exactly "
        note += f"{hits[1]:.2f}; {memory:.2f} GB for two workers; {found.errors.total()} errors; {made['fit']}"
        return {"ratio": None, "unit": "requests", "ours": ours, "peer": {"shown": ""}, "note": note}

    def rectools(self) -> Row:
        bench = self._bench
        self._fitted(self._ours, "diginetica")
        sessions = exported(prepared(bench.data, bench.project, "diginetica"))
        given = {"sessions": sessions["train"], "ours": SETTINGS["sasrec"]().model_dump()}
        peer = call(install(bench.peers), "with_rectools:requests", **given, count=bench.scaled(REQUESTS / 10))
        peer |= _taking(peer["seconds"])
        ours = self._request(self._ours)
        note = f"blend against a barely trained SASRec of {peer['items']:,} items"
        return {
            "ratio": peer["seconds"] / ours["seconds"],
            "unit": "requests",
            "ours": ours,
            "peer": peer,
            "note": note,
        }

    def _compare(self, unit: str, name: str, measure: Callable[[Release], Row]) -> Row:
        releases = self._ours, Release.old(self._work)
        self._fitted(releases[1], name)  # first, since ours can read its cached vectors
        hits = [100 * self._fitted(release, name)["models"]["blend"]["hit@20"] for release in releases]
        ours, old = (measure(release) | {"hit@20": hit} for release, hit in zip(releases, hits, strict=True))
        ratio = ours["per_second"] / old["per_second"] if old["per_second"] else None
        note = "hit@20 {:.2f} against {:.2f}".format(*hits)
        return {"ratio": ratio, "unit": unit, "ours": ours, "peer": old, "note": note}

    def _fitted(self, release: Release, name: str) -> Row:
        """The summary of a first run. On H&M, that lacks the last day."""

        def run(project: Path) -> Row:
            folder = self._bench.data / name
            table = {"source": "prepared", "path": str(folder), "features": "none", "models": ["blend"]}
            if name == "hm":
                table = self._hm(project)
            (project / "windowshop.toml").write_text(tomlkit.dumps({"datasets": {name: table}}))
            return json.loads(release.command(project, "run", "--json")[1])["datasets"][name]

        return release.once(name, run)

    def _hm(self, project: Path) -> Row:
        folder = self._bench.data / "hm"
        events = pq.read_table(folder / HM["events"]["path"])
        days = events[HM["events"]["time"]]
        pq.write_table(events.filter(pc.less(days, pc.max(days))), project / HM["events"]["path"])
        for encoded in filter(None, [self._bench.encoded, Release.old(self._work).work / "hm"]):
            for cache in CACHES:  # encoding is no part of any row
                if encoded != project and (encoded / "store" / cache).exists():
                    shutil.copytree(encoded / "store" / cache, project / "store" / cache, dirs_exist_ok=True)
        items = HM["items"] | {key: str(folder / HM["items"][key]) for key in ("path", "image")}
        table = {"source": "files", "session": "day", "test_days": 1, "features": "light", "models": HM_MODELS}
        return table | {"events": HM["events"] | {"price": "price"}, "items": items | {"category": "product_type_name"}}

    @cached_property
    def _sessions(self) -> list[list[str]]:
        """Diginetica's newest, each without its last item."""
        tables = self._ours.work / "diginetica/store/datasets/diginetica"
        ids = pq.read_table(tables / "items.parquet")["item_id"].to_pylist()
        newest = pq.read_table(tables / "sessions.parquet")["items"][-BATCH:].to_pylist()
        return [[ids[item] for item in session[:-1]] for session in newest]

    def _request(self, release: Release) -> Row:
        return _taking(self._probe(release, "requests", REQUESTS)["seconds"])

    def _probe(self, release: Release, function: str, count: int) -> Row:
        models = release.work / "diginetica/store/models/diginetica"
        sessions = self._sessions[: self._bench.scaled(count)]
        return call(sys.executable, f"release.probes:{function}", release.packages, models=models, sessions=sessions)

    def _repeated(self, measure: Callable[[Release], float], release: Release) -> Row:
        measure(release)  # fills the caches of Python, Numba and the disk
        return _taking(median(measure(release) for _ in range(self._bench.scaled(STARTS))))


def _taking(seconds: float) -> dict[str, Any]:
    return rate(1, seconds) | {"shown": f"{seconds:,.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.2f} ms"}
