"""The choice of device and precision, and a lack of memory. The errors of GPUs are raised here by a stand-in."""

from functools import partial

import pytest
import torch

from windowshop.models import device
from windowshop.models.errors import ModelError
from windowshop.models.oom import largest_fitting

CUDA = torch.device("cuda")


@pytest.fixture(autouse=True)
def unchosen(monkeypatch):
    monkeypatch.delenv("WINDOWSHOP_DEVICE", raising=False)
    monkeypatch.delenv("WINDOWSHOP_PRECISION", raising=False)
    device._working_device.cache_clear()
    yield
    device._working_device.cache_clear()


def gpu(monkeypatch, kind, error=None):
    def ones(size, device):
        if error:
            raise error
        return torch.zeros(size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: kind == "cuda")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: kind == "mps")
    monkeypatch.setattr(torch, "ones", ones)


@pytest.mark.parametrize(
    ("present", "wanted", "encoders", "recommenders"),
    [(None, "", "cpu", "cpu"), ("cuda", "", "cuda", "cuda"), ("cuda", "CPU", "cpu", "cpu"), ("mps", "", "mps", "cpu")],
)
def test_the_gpu_is_used_unless_the_variable_declines_it(monkeypatch, present, wanted, encoders, recommenders):
    gpu(monkeypatch, present)
    monkeypatch.setenv("WINDOWSHOP_DEVICE", wanted)
    assert (device.encoder_device().type, device.best_device().type) == (encoders, recommenders)


def test_a_gpu_without_kernels_leaves_the_work_to_the_cpu_unless_it_was_asked_for(monkeypatch, caplog):
    gpu(monkeypatch, "cuda", RuntimeError("CUDA error: no kernel image is available for execution\nCompile with"))
    assert device.best_device() == device.encoder_device() == device.CPU
    (message,) = caplog.messages
    assert "no kernel image" in message and "Compile" not in message
    monkeypatch.setenv("WINDOWSHOP_DEVICE", "cuda")
    with pytest.raises(ModelError, match=r"no kernel image.*WINDOWSHOP_DEVICE asks for it"):
        device.best_device()


def test_a_full_gpu_is_named_and_tried_again(monkeypatch):
    gpu(monkeypatch, "cuda", RuntimeError("CUDA error: out of memory"))
    with pytest.raises(ModelError, match="ran out of GPU memory"):
        device.best_device()
    gpu(monkeypatch, "cuda")
    assert device.best_device() == CUDA


def test_an_unknown_value_is_refused(monkeypatch):
    monkeypatch.setenv("WINDOWSHOP_DEVICE", "gpu")
    with pytest.raises(ModelError, match="Set it to cpu, cuda, mps or auto"):
        device.best_device()


@pytest.mark.parametrize(
    ("plug_ins", "wanted", "products", "dtype"),
    [("tf32", "", "tf32", "float16"), ("ieee", "", "tf32", "float16"), ("ieee", "float32", "ieee", "float32")],
)
def test_precision_follows_its_variable_and_a_plug_ins_choice_comes_back(
    monkeypatch, request, plug_ins, wanted, products, dtype
):
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = plug_ins
    monkeypatch.setenv("WINDOWSHOP_PRECISION", wanted)
    with device.fast_products(CUDA):
        assert matmul.fp32_precision == products
    assert matmul.fp32_precision == plug_ins
    assert device.fast_dtype(CUDA) == getattr(torch, dtype)


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
        RuntimeError("MPS backend out of memory (MPS allocated: 8.2 GB)"),
        MemoryError(),
    ],
)
def test_any_librarys_lack_of_memory_shrinks_a_batch(error):
    def compute(size):
        if size > 2:
            raise error

    assert largest_fitting("Work", compute, 9) == (2, None)


def test_a_lack_of_main_memory_does_not_blame_the_gpu():
    with pytest.raises(ModelError, match=r"Work ran out of memory on a batch of 1\. Stop other programs, or"):
        largest_fitting("Work", lambda size: torch.empty(size * 2**55), 4)
