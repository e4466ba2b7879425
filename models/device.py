"""Where torch computes, and how precisely. Both belong to a machine and not to a project, so variables choose them."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from windowshop.models.errors import ModelError
from windowshop.models.oom import needing_memory

CPU = torch.device("cpu")
SMALLEST_BFLOAT16_MATRIX = 200_000


def best_device() -> torch.device:
    """For the recommenders. They stay off Apple's GPU, where their graph operations have never been tried."""
    device = encoder_device()
    return CPU if device.type == "mps" else device


def encoder_device() -> torch.device:
    """For the pretrained encoders."""
    return _working_device(_choice("WINDOWSHOP_DEVICE", "cpu", "cuda", "mps"))


@contextmanager
def fast_products(device: torch.device) -> Iterator[None]:
    """On a GPU, multiply matrices in TF32. For training only: scores must not depend on their batch."""
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    if device.type == "cuda" and not _wants_float32():
        matmul.fp32_precision = "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = before


def fast_dtype(device: torch.device) -> torch.dtype:
    """Reduced precision where the hardware has instructions for it. Emulated, it is slower than float32."""
    if _wants_float32() or device.type == "mps":
        return torch.float32
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def bfloat16_pays(device: torch.device, entries: int) -> bool:
    """For training with matrices of so many entries. A CPU first makes a plan for each shape, so those must be few."""
    return entries >= SMALLEST_BFLOAT16_MATRIX and fast_dtype(device) == torch.bfloat16


def _wants_float32() -> bool:
    return _choice("WINDOWSHOP_PRECISION", "float32") == "float32"


def _choice(variable: str, *values: str) -> str:
    value = os.environ.get(variable, "").strip().lower() or "auto"
    if value not in ("auto", *values):
        raise ModelError(f'{variable} is "{value}". Set it to {", ".join(values)} or auto.')
    return value


@cache
def _working_device(wanted: str) -> torch.device:
    """Torch also calls a GPU available when it has no kernels for it, so one is run."""
    if wanted == "cpu":
        return CPU
    name = _available_gpu() if wanted == "auto" else wanted
    if not name:
        return CPU
    try:
        with needing_memory("Starting the GPU"), warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=name).item()
    except (RuntimeError, AssertionError) as error:  # the latter from a build of torch without CUDA
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        problem = f"The GPU cannot be used ({cause})"
        advice = "Install a build of PyTorch that supports it, or set WINDOWSHOP_DEVICE=cpu."
        if wanted != "auto":
            raise ModelError(f"{problem}, but WINDOWSHOP_DEVICE asks for it. {advice}") from error
        logging.getLogger(__name__).warning("%s, so the CPU does the work. %s", problem, advice)
        return CPU
    return torch.device(name)


def _available_gpu() -> str | None:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
