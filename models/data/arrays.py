"""Named arrays in a safetensors file, which is mapped into memory so that processes share one copy of them."""

import json
import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

_KINDS = {"F": "float", "I": "int", "U": "uint", "C": "complex"}
_LENGTH_BYTES = 8  # the file starts with the length of its header


def write_arrays(arrays: Arrays, path: Path) -> None:
    from safetensors.numpy import save_file

    path.unlink(missing_ok=True)  # a process that has mapped the old file keeps it
    path.touch()
    mode = path.stat().st_mode
    save_file({name: np.asarray(array, order="C") for name, array in arrays.items()}, path)
    path.chmod(mode)  # safetensors lets only the owner read it


def map_arrays(path: Path, *, writable: bool = False) -> Arrays:
    """Views that stay valid when the file is deleted or replaced. What is written to them never reaches the file.

    safetensors' own reader copies. Its writer puts the widest types first, so every array is aligned.
    """
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY if writable else mmap.ACCESS_READ)
    start = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    header = json.loads(content[_LENGTH_BYTES:start])
    arrays = {}
    for name, entry in header.items():
        code = entry["dtype"]
        dtype = np.dtype("bool" if code == "BOOL" else _KINDS[code[0]] + code[1:])
        flat = np.frombuffer(content, dtype, math.prod(entry["shape"]), start + entry["data_offsets"][0])
        arrays[name] = flat.reshape(entry["shape"])
    return arrays
