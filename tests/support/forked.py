"""A `windowshop` command in a process of its own, forked from one that has done the slow imports, and watched."""

import gc
import json
import multiprocessing
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path

IMPORTS = [
    *(f"windowshop.pipelines.{name}" for name in ("cli", "orchestration.runner", "cli.terminal")),
    "quick_dagster",
    # The commands import these as they go, which doubles the time of a small run.
    *(f"dagster._core.{name}" for name in ("storage.sqlite_storage", "execution.execute_in_process")),
    *("dagster._core.workspace.context", "dagster._daemon", "matplotlib.figure", "matplotlib.backends.backend_agg"),
    *("windowshop.storage.sources.shop.ingest", "windowshop.storage.sessions.build"),
    *("windowshop.pipelines.steps.models.overrides", "rich.console", "structlog", "tabulate", "upath"),
]
TORCH_IMPORTS = [
    *(f"windowshop.models.{name}" for name in ("encoders.text", "encoders.image", "recommenders.mmsbr")),
    *("torchvision.models", "transformers.models.bert.modeling_bert"),
]
DIFFUSION_IMPORTS = [
    "windowshop.models.encoders.diffusion",
    "diffusers.pipelines.stable_diffusion.pipeline_stable_diffusion",
]
RUN = "run", "--json"
NEVER = -1
CHANGES = {"os.mkdir", "os.rename", "os.link", "os.remove", "os.rmdir"}  # audit events, besides opening to write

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
        return "".join(line for _, line in self.lines if not line.startswith(("batch", "moment")))

    @property
    def moments(self) -> list[str]:
        """Those that it reached: one before and one after each change to a file or a folder."""
        return [line.removeprefix("moment").strip() for _, line in self.lines if line.startswith("moment")]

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
    _FORKS.set_forkserver_preload(IMPORTS + TORCH_IMPORTS + DIFFUSION_IMPORTS * diffusion)


def run(
    project: Path,
    blow: Blow | None = None,
    batch_seconds: float = 0,
    command: Sequence[str] = RUN,
    fatal_moment: int | None = None,
) -> Run:
    """`batch_seconds` makes each batch of an encoder that much slower.

    `fatal_moment` is an index into `moments`, or `NEVER`. Without one they are not noted, which is quicker.
    """
    reader, writer = _FORKS.Pipe(duplex=False)  # not a file, which a full disk would silence
    process = _FORKS.Process(target=_child, args=(project, writer, batch_seconds, command, fatal_moment))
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


def _watch_files(project: Path, fatal_moment: int) -> None:
    """Announce each moment, and send SIGKILL at the fatal one. A timer would miss a command of a few milliseconds."""
    moments = count()

    def reach(moment: str) -> None:
        os.write(2, f"moment {moment}\n".encode())
        if next(moments) == fatal_moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event: str, arguments: tuple) -> None:
        if event not in CHANGES and not (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        path = project / str(arguments[0])  # `rmtree` gives bare names
        if not path.is_relative_to(project) or (event == "os.mkdir" and path.exists()):
            return
        change = f"{event} {path.relative_to(project)}"

        def after(frame, kind: str, argument) -> None:
            if kind in ("call", "c_call"):  # the first since the change, so a file that was opened is still empty
                sys.setprofile(None)
                reach(f"after {change}")

        reach(f"before {change}")
        sys.setprofile(after)

    sys.addaudithook(audit)


def _child(project: Path, output, batch_seconds: float, command: Sequence[str], fatal_moment: int | None) -> None:
    gc.freeze()  # a collection would copy every page that is shared with the fork server
    import torch
    from tqdm import tqdm

    from windowshop.pipelines.cli import main
    from windowshop.storage.store.embedding_cache import EmbeddingCache

    for stream in sys.stdout, sys.stderr:
        os.dup2(output.fileno(), stream.fileno())
    torch.set_num_threads(1)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leave behind
    fill = EmbeddingCache.fill

    def announced_fill(cache, batches, compute, label, *deadline):
        def announced(keys):
            print("batch", *(f"{label}/{key}" for key in keys), file=sys.stderr)
            time.sleep(batch_seconds)
            rows = compute(keys)
            print("batch", file=sys.stderr)
            return rows

        fill(cache, batches, announced, label, *deadline)

    EmbeddingCache.fill = announced_fill
    print("shop: start", file=sys.stderr)
    if fatal_moment is not None:
        _watch_files(project, fatal_moment)
    main([*command, "-C", str(project)])
