"""These need only `windowshop.models`, and no network."""

import gc
import string
from contextlib import contextmanager

import numpy as np
import pytest
import standins
import torch

from windowshop.models.encoders.image import ImageEncoder
from windowshop.models.encoders.text import TextEncoder
from windowshop.models.encoders.weights import locate
from windowshop.models.errors import ModelError

pytestmark = pytest.mark.cuda

TEXTS = [" ".join(np.random.default_rng(n).choice(list(string.ascii_lowercase), 1 + n % 150)) for n in range(600)]
PHOTOS = [lambda seed=seed: standins.photo(seed) for seed in range(300)]
ENCODERS = {
    "bert": (lambda weights: TextEncoder(weights, 128), lambda encoder, rows: encoder.encode(TEXTS[rows])),
    "googlenet": (ImageEncoder, lambda encoder, rows: encoder.encode(PHOTOS[rows], 2)[0]),
    "resnet": (ImageEncoder, lambda encoder, rows: encoder.encode(PHOTOS[rows], 2)[0]),
}
ALL = slice(None)
SOME = slice(None, None, 20)
each_encoder = pytest.mark.parametrize("name", ENCODERS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    standins.save_bert(folder / "bert", width=768, layers=2, heads=12, inner=3072)
    standins.save_googlenet(folder / "googlenet")
    standins.save_resnet(folder / "resnet")
    return folder


def assert_same(vectors, expected):
    assert vectors.dtype == np.float32
    assert torch.cosine_similarity(torch.tensor(vectors), torch.tensor(expected)).min() > 0.999
    # Random weights give every input much the same direction, so each vector must also be nearest to its own.
    nearest = torch.cdist(torch.tensor(vectors).double(), torch.tensor(expected).double()).argmin(1)
    assert np.array_equal(expected[nearest.numpy()], expected)


@contextmanager
def room_for(size):
    """Leave this process `size` bytes. What it has reserved has gaps, so those are filled first."""
    gc.collect()
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    reserved = torch.cuda.memory_reserved()
    taken = []
    torch.cuda.set_per_process_memory_fraction(reserved / total)
    try:
        for block in 2**21, 2**16:
            with pytest.raises(torch.OutOfMemoryError):
                while True:
                    taken.append(torch.empty(block, dtype=torch.uint8, device="cuda"))
        torch.cuda.set_per_process_memory_fraction((reserved + size) / total)
        yield
    finally:
        taken.clear()
        torch.cuda.set_per_process_memory_fraction(1.0)


@each_encoder
def test_half_precision_on_the_gpu_agrees_with_full_precision_on_the_cpu(folder, name, monkeypatch):
    load, encode = ENCODERS[name]
    on_gpu = load(locate(name, folder))
    weight = next((on_gpu.model if name == "bert" else on_gpu.classifier.network).parameters())
    assert weight.is_cuda and weight.dtype == torch.float16
    for module in "text", "image":
        monkeypatch.setattr(f"windowshop.models.encoders.{module}.encoder_device", lambda: torch.device("cpu"))
        monkeypatch.setattr(f"windowshop.models.encoders.{module}.fast_dtype", lambda device: torch.float32)
    expected = encode(load(locate(name, folder)), SOME)
    assert_same(encode(on_gpu, ALL)[SOME], expected)
    assert_same(encode(on_gpu, SOME), expected)


@each_encoder
def test_batches_shrink_to_the_memory_that_is_left(folder, name):
    load, encode = ENCODERS[name]
    encoder = load(locate(name, folder))
    expected = encode(encoder, ALL)
    budget = encoder.passes.budget
    with room_for(128 * 2**20):
        assert_same(encode(encoder, ALL)[SOME], expected[SOME])
    assert encoder.passes.budget < budget


def test_no_memory_for_one_input_gives_one_message_and_the_encoder_works_again_later(folder):
    encoder = TextEncoder(locate("bert", folder), 128)
    expected = encoder.encode(TEXTS[SOME])
    with room_for(0), pytest.raises(ModelError, match=r"'bert' ran out of GPU memory on a batch of 1\."):
        encoder.encode(TEXTS[SOME])
    assert_same(encoder.encode(TEXTS[SOME]), expected)
