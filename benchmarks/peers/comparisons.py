"""Each comparison of `make bench`: what both sides are given, and the check that they made the same thing."""

import math
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from peers import photo_server
from peers.environment import BENCHMARKS, CORES, call, install
from peers.inputs import exported, prepared
from windowshop.models.encoders.moments import unit_length
from windowshop.models.settings import SETTINGS
from windowshop.pipelines.config.features import Features
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.images import decode

OUR_SECONDS = 8
PEER_SECONDS = 3  # at each batch size
PEER_EXAMPLES = 30_000  # RecBole takes long to load more, and a step's cost does not depend on how many there are
TEXTS = 300
PHOTOS = 300
URLS_PER_CORE = 400
WARM_UP = 16
RUN_OF_TEXTS = 100  # neighbours in the catalogue are alike in length, which spares the plain loop some padding

Row = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    data: Path
    project: Path
    peers: Path
    scale: float
    googlenet: Path | None
    work: Path  # for each release's projects
    encoded: Path | None

    def mmsbr(self) -> Row:
        prepared(self.data, self.project, "cellphones")
        ours, literal = (self._training("cellphones", "mmsbr", keys) for keys in ({}, {"schedule": "paper"}))
        return _row("examples", ours, literal, "on IDs, prices and categories")

    def recbole(self, model: str) -> Row:
        sessions = exported(prepared(self.data, self.project, "diginetica"), PEER_EXAMPLES)
        given = {"sessions": sessions, "model": model, "ours": SETTINGS[model]().model_dump()}
        peer = call(install(self.peers), "with_recbole:training", **given, seconds=PEER_SECONDS * self.scale)
        return _row("examples", self._training("diginetica", model, {}), peer, f"{peer['items']:,} items")

    def bert(self) -> Row:
        texts = [text for text in self._cells("text") if text]
        count = self.scaled(TEXTS)
        paper = Features.model_validate("paper")
        runs = math.ceil(count / RUN_OF_TEXTS)
        starts = [(2 * run + 1) * len(texts) // (2 * runs) for run in range(runs)]
        sample = [text for start in starts for text in texts[start : start + RUN_OF_TEXTS]][:count]
        return self._encoding("texts", "texts", paper.text, texts[:WARM_UP], sample, max_tokens=paper.max_tokens)

    def googlenet_files(self) -> Row:
        files = self._photos(WARM_UP + self.scaled(PHOTOS))
        weights = self.googlenet or self._stand_in()
        row = self._encoding("photos", "photo_files", str(weights), files[:WARM_UP], files[WARM_UP:])
        same = np.mean(np.array(row["ours"].pop("labels")) == row["peer"].pop("labels"))
        kind = weights.name if self.googlenet else "random stand-in weights"
        return row | {"same_top_label": same, "note": f"{row['note']}; {kind}"}

    def crawl(self) -> Row:
        python = install(self.peers)
        photos = list(map(photo_server.enlarged, self._photos(WARM_UP)))
        with photo_server.serving(photos) as address:
            urls = [f"{address}{number}" for number in range(WARM_UP + self.scaled(URLS_PER_CORE * CORES))]
            warm_up = urls[:WARM_UP]
            urls = urls[WARM_UP:]
            started = time.process_time()
            ours = call(sys.executable, "ours:crawl", warm_up=warm_up, urls=urls)
            server_seconds = time.process_time() - started
            peer = call(
                python, "with_img2dataset:crawl", urls=urls, short_side=decode.SHORT_SIDE, quality=decode.QUALITY
            )
        if not (ours["count"] == peer["count"] == len(urls) and ours["size"] == peer["size"]):
            sys.exit(f"The crawlers did not both make {len(urls)} photos of one size. Ours: {ours}. Theirs: {peer}.")
        note = "{} x {}, {:.0f} kB, to {} x {}".format(
            *photo_server.SIZE, np.mean([*map(len, photos)]) / 1e3, *ours["size"]
        )
        return _row("photos", ours, peer, note) | {"server_cpu_seconds_for_ours": server_seconds}

    def _training(self, name: str, model: str, settings: dict[str, str]) -> Row:
        given = {"data": self.data, "project": self.project, "name": name, "model": model, "settings": settings}
        return call(sys.executable, "ours:training", **given, seconds=OUR_SECONDS * self.scale)

    def _encoding(
        self, unit: str, function: str, encoder: str, warm_up: list[str], inputs: list[str], **for_plain: int
    ) -> Row:
        given = {"encoder": encoder, "warm_up": warm_up, "inputs": inputs}
        files = (self.project / "ours.npy", self.project / "plain.npy")
        ours = call(sys.executable, f"ours:{function}", **given, data=self.data, out=files[0])
        plain = call(sys.executable, f"plain:{function}", **given, **for_plain, out=files[1])
        first, second = (unit_length(np.load(file)) for file in files)
        cosine = float((first * second).sum(1).min())
        return _row(unit, ours, plain, f"lowest cosine {cosine:.5f}") | {"lowest_cosine": cosine}

    def _cells(self, column: str) -> list[str | None]:
        return read_items(prepared(self.data, self.project, "hm"), column)[column].to_pylist()

    def _photos(self, count: int) -> list[str]:
        files = sorted((self.data / "hm" / "images").rglob("*.jpg"))
        return [str(files[row]) for row in np.random.default_rng(0).permutation(len(files))[:count]]

    def _stand_in(self) -> Path:
        """The tests' calibrated random GoogLeNet. Weights do not change the time that a pass takes."""
        folder = self.project / "googlenet"
        if not folder.exists():
            sys.path.append(str(BENCHMARKS.parent / "tests/support"))
            import standins

            standins.save_googlenet(folder)
        return next(folder.glob("*.pth"))

    def scaled(self, count: float) -> int:
        return math.ceil(count * self.scale)


def _row(unit: str, ours: Row, peer: Row, note: str) -> Row:
    return {"ratio": ours["per_second"] / peer["per_second"], "unit": unit, "ours": ours, "peer": peer, "note": note}
