"""Make a virtual environment that can only answer from saved models, in under 400 MB.

apt-get install binutils liblapack3
python deploy/install_serving.py FOLDER
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Of the dependencies in pyproject.toml, which has their versions.
SERVING = "click", "faiss-cpu", "filelock", "numba", "numpy", "pyarrow", "pydantic", "scipy", "threadpoolctl", "uvicorn"
# Below site-packages. SciPy is there for sknn's sparse matrices alone.
UNUSED = """
*/**/tests
pyarrow/include pyarrow/src pyarrow/*flight* pyarrow/*azure* pyarrow/*gcs* pyarrow/libarrow_python*.so
pyarrow/libarrow_python*.0.0 pyarrow/_acero* pyarrow/_dataset* pyarrow/_orc* pyarrow/_substrait*
scipy.libs scipy/[!_s]*/ scipy/s[!p]*/ scipy/spatial scipy/special scipy/sparse/*/
faiss/contrib faiss_cpu.libs/libgfortran* faiss_cpu.libs/libquadmath* numpy/distutils
yaml _yaml watchfiles websockets
"""
STRIPPED = "llvmlite/binding/*.so pyarrow/*.so* uvloop/*.so httptools/**/*.so"
# Importing them shows that nothing they need is gone, and leaves bytecode for just the modules that a server uses.
USED = """
import faiss, pyarrow.compute
import windowshop.pipelines.cli, windowshop.pipelines.serving.server, windowshop.pipelines.serving.follower
import windowshop.models.recommenders.baselines.sknn, windowshop.models.recommenders.blend.model
import httptools, uvloop
"""


def requirements() -> list[str]:
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    by_name = {re.split(r"[^\w-]", line)[0]: line for line in listed}
    return [by_name[name] for name in SERVING]


def matching(folder: Path, patterns: str) -> list[Path]:
    return [path for pattern in patterns.split() for path in folder.glob(pattern)]


def install(folder: Path, lapack: Path) -> None:
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, *requirements()], check=True)
    subprocess.run([*pip, "--no-deps", ROOT], check=True)
    [packages] = folder.glob("lib/python*/site-packages")
    for path in matching(packages, UNUSED):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    subprocess.run(["strip", *matching(packages, STRIPPED)], check=True)
    for blas in packages.glob("faiss_cpu.libs/libopenblas*"):  # 37 MB, which a search for one session does not use
        blas.unlink()
        blas.symlink_to(lapack)
    for source in packages.glob("windowshop/**/*.py"):  # Numba's cache goes by these, and images keep whole seconds
        os.utime(source, (int(source.stat().st_mtime),) * 2)
    subprocess.run([python, "-I", "-c", USED], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    if any(folder.glob("*")):
        parser.error(f"{folder} is not empty, and parts of its packages would be deleted")
    if not (lapack := matching(Path("/usr"), "lib/*/liblapack.so.3 lib*/liblapack.so.3")) or not shutil.which("strip"):
        parser.error("install binutils and LAPACK first")
    install(folder, lapack[0])
