"""`windowshop run` in a process of its own, forked from one that has done the slow imports, and watched."""

import json
import multiprocessing
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

IMPORTS = [
    *(f"windowshop.pipelines.{name}" for name in ("cli", "orchestration.runner", "cli.terminal")),
    *(f"windowshop.models.{name}" for name in ("encoders.text", "encoders.image", "recommenders.mmsbr")),
    *("torchvision.models", "transformers.models.bert.modeling_bert"),
]
DIFFUSION_IMPORTS = [
    "windowshop.models.encoders.diffusion",
    "diffusers.pipelines.stable_diffusion.pipeline_stable_diffusion",
]

_FORKS = multiprocessing.get_context("forkserver")
_PROCESSES = threading.Lock()  # starting one polls the others, and an exit status can be read only once


@dataclass(frozen=True)
class Blow:
    """Done to a run, given its process ID, some seconds after it announces a stage."""

    stage: str
    seconds: float
    strike: Callable[[int], None]


@dataclass(frozen=True)
class Run:
    status: int
    lines: list[tuple[float, str]]  # standard output and error, with the time of each; the last is empty

    @property
    def output(self) -> str:
        return "".join(line for _, line in self.lines if not line.startswith("batch"))

    @property
    def summary(self) -> dict:
        assert self.status == 0, self.output
        return next(json.loads(line) for _, line in self.lines if line.startswith('{"datasets"'))["datasets"]["shop"]

    @property
    def stages(self) -> dict[str, float]:
        """How long each took."""
        starts = [(at, _stage(line)) for at, line in self.lines if _stage(line) or not line]
        return {stage: end - start for (start, stage), (end, _) in pairwise(starts)}

    @property
    def batches(self) -> list[tuple[set[str], float]]:
        """The keys and seconds of each batch that an encoder began."""
        marks = [(at, line) for at, line in self.lines if line.startswith("batch") or not line]
        return [({*keys}, end - at) for (at, line), (end, _) in pairwise(marks) if (keys := line.split()[1:])]


def preload(*, diffusion: bool) -> None:
    _FORKS.set_forkserver_preload(IMPORTS + DIFFUSION_IMPORTS * diffusion)


def run(project: Path, blow: Blow | None = None, batch_seconds: float = 0) -> Run:
    """`batch_seconds` makes each batch of an encoder that much slower."""
    reader, writer = _FORKS.Pipe(duplex=False)  # not a file, which a full disk would silence
    process = _FORKS.Process(target=_child, args=(project, writer, batch_seconds))
    with _PROCESSES:
        process.start()
    writer.close()
    lines = []
    timer = None
    with reader, open(reader.fileno(), closefd=False) as output:
        for line in output:
            lines.append((time.monotonic(), line))
            if blow and not timer and _stage(line) == blow.stage:
                (timer := threading.Timer(blow.seconds, blow.strike, [process.pid])).start()
    lines.append((time.monotonic(), ""))
    if timer:
        timer.cancel()
        timer.join()
    with _PROCESSES:
        process.join()
    return Run(process.exitcode, lines)


def _stage(line: str) -> str | None:
    return (found := re.fullmatch(r"shop: (\w+)\n", line)) and found[1]


def _child(project: Path, output, batch_seconds: float) -> None:
    import torch
    from tqdm import tqdm

    from windowshop.pipelines.cli import main
    from windowshop.storage.store.embedding_cache import EmbeddingCache

    for stream in sys.stdout, sys.stderr:
        os.dup2(output.fileno(), stream.fileno())
    torch.set_num_threads(1)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leave behind
    fill = EmbeddingCache.fill

    def announced_fill(cache, batches, compute, label):
        def announced(keys):
            print("batch", *(f"{label}/{key}" for key in keys), file=sys.stderr)
            time.sleep(batch_seconds)
            rows = compute(keys)
            print("batch", file=sys.stderr)
            return rows

        fill(cache, batches, announced, label)

    EmbeddingCache.fill = announced_fill
    print("shop: start", file=sys.stderr)
    main(["run", "--json", "-C", str(project)])
