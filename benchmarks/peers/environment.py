"""The peers' environment, and the fresh process that each measurement runs in."""

import json
import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

BENCHMARKS = Path(__file__).resolve().parents[1]
BUILD = BENCHMARKS.parent / "build"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")
RECBOLE = "recbole==1.2.1"
CORES = len(os.sched_getaffinity(0))
VARIABLES = {
    "CUDA_VISIBLE_DEVICES": "",  # every side gets the same cores, and nothing else
    "WANDB_MODE": "disabled",
    "NO_ALBUMENTATIONS_UPDATE": "1",
}


def install(folder: Path) -> Path:
    """Return its Python. It borrows what it can from this environment, so both sides use one build of torch."""
    folder = folder.absolute()
    python = folder / "bin" / "python"
    stamp = folder / "installed.txt"
    wanted = REQUIREMENTS.read_text() + RECBOLE
    if not (stamp.exists() and stamp.read_text() == wanted):
        if not stamp.exists() and any(folder.glob("*")):
            sys.exit(f"{folder} holds something else. Name an empty or a new folder for the peers.")
        print(f"Installing the peers into {folder}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        stamp.touch()
        venv.create(folder, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        (packages / "project.pth").write_text(sysconfig.get_path("purelib"))
        pip = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts"]
        subprocess.run([*pip, "--requirement", REQUIREMENTS], check=True)
        subprocess.run([*pip, "--no-deps", RECBOLE], check=True)
        stamp.write_text(wanted)
    return python


def call(python: Path | str, function: str, *first: Path, **arguments: object) -> Any:
    """`function` is `module:name` in this package. It runs in an empty folder, and imports from `first` first."""
    print(f"  {function}", file=sys.stderr, flush=True)
    paths = os.pathsep.join(filter(None, [*map(str, first), str(BENCHMARKS), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "call.json")
        file.write_text(json.dumps(arguments, default=str))
        done = subprocess.run(
            [python, "-m", "peers", function, file],
            cwd=folder,
            env=os.environ | VARIABLES | {"PYTHONPATH": paths},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{done.stdout[-4000:]}\n{function} failed with status {done.returncode}.")
        return json.loads(file.read_text())


def versions(packages: Sequence[str]) -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def hardware() -> dict[str, Any]:
    import torch

    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return {
        "cpu": next(names, platform.machine()),
        "cores": CORES,
        "torch_threads": torch.get_num_threads(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "bf16": torch.cpu._is_avx512_bf16_supported(),
        "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9),
    }
