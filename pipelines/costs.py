"""What a run will cost: the arithmetic still to do, over the speed that this machine shows on a matrix product."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

from windowshop.models.device import best_device, fast_dtype
from windowshop.models.errors import ModelError
from windowshop.models.sessions import Sessions
from windowshop.models.settings import MmsbrSettings
from windowshop.models.trainer import batch_size, chance_in_batch
from windowshop.pipelines.config import Dataset
from windowshop.pipelines.encoder_settings import OFF, PRESETS
from windowshop.pipelines.steps import photos, vectors
from windowshop.pipelines.steps.tables import read_items
from windowshop.pipelines.steps.training import is_trained
from windowshop.storage.disk import read_table
from windowshop.storage.images.store import ImageStore

# Operations for a token or an image, and the vector's width. Other encoders are costed as BERT and ResNet-50.
TEXT_SIZES = {PRESETS["light"]["text"]: (21e6, 384)}
IMAGE_SIZES = {PRESETS["light"]["image"]: (3.6e9, 512), PRESETS["paper"]["image"]: (3e9, 1024)}
BERT, RESNET_50 = (170e6, 768), (8.2e9, 2048)
DENOISING_STEP, DECODING = 0.8e12, 2.5e12  # Stable Diffusion 1.x and 2.x, at 512 pixels
PAINTING_BYTES = 30_000
LETTERS_PER_TOKEN = 4.3
# The share of a large matrix product's speed that each kind of work reaches.
ENCODER_EFFICIENCY = {"cpu": 0.7, "cuda": 0.2}
TRAINING_EFFICIENCY = {"cpu": 0.35, "cuda": 0.02}
USUAL_EPOCHS = 8


@dataclass(frozen=True)
class PhotoSurvey:
    """A crawl of some of the photos."""

    named: int  # distinct locations in the catalogue
    rows: list[dict[str, Any]]  # those tried
    seconds: float

    @property
    def hashes(self) -> list[str]:
        return sorted({row["content_hash"] for row in self.rows} - {None})

    @property
    def untried_ratio(self) -> float:
        return self.named / len(self.rows) - 1 if self.rows else 0


@dataclass(frozen=True)
class Cost:
    step: str
    count: float
    seconds: float
    size: float  # bytes


def describe_costs(data: Dataset, survey: PhotoSurvey) -> Iterator[str]:
    """An encoder that cannot be found raises its `ModelError` here, before any long work."""
    device = best_device()
    speed = _operations_per_second(device, fast_dtype(device)) * ENCODER_EFFICIENCY[device.type]
    costs = [*_text_costs(data, speed), *_photo_costs(data, survey, speed), *_painting_costs(data, speed)]
    costs += _training_costs(data, _operations_per_second(device, torch.float32) * TRAINING_EFFICIENCY[device.type])
    total = Cost("total", 0, sum(cost.seconds for cost in costs), sum(cost.size for cost in costs))
    rows = [
        (
            cost.step,
            f"{cost.count:,.0f}" if cost is not total else "",
            timedelta(seconds=round(cost.seconds)),
            f"{cost.size / 1e6:,.0f} MB",
        )
        for cost in (*costs, total)
    ]
    yield f"A run on this machine's {'GPU' if device.type == 'cuda' else 'CPU'}, roughly, without downloading weights"
    yield tabulate(rows, ["step", "still to do", "time", "disk"], colalign=["left", "right", "right", "right"])
    if not any(photos.prompts(data)):
        yield "Stable Diffusion is not used."
    free = shutil.disk_usage(data.layout.store).free
    yield f"{'TOO LITTLE DISK: ' if free < total.size else ''}{free / 1e9:,.1f} GB are free."


def _text_costs(data: Dataset, speed: float) -> Iterator[Cost]:
    texts = read_items(data, "text")["text"].to_pylist()
    if data.features.text == OFF or not any(texts):
        return
    keys = photos.text_keys(texts)
    lengths = {key: len(text or "") for key, text in zip(keys, texts, strict=True)}
    missing = vectors.text_cache(data)[1].missing(keys)
    tokens = sum(min(lengths[key] / LETTERS_PER_TOKEN + 2, data.features.max_tokens) for key in missing)
    operations, width = TEXT_SIZES.get(data.features.text, BERT)
    yield Cost("text vectors", len(missing), tokens * operations / speed, _vector_bytes(len(missing), width))


def _photo_costs(data: Dataset, survey: PhotoSurvey, speed: float) -> Iterator[Cost]:
    if not survey.hashes:
        return
    store, ratio = ImageStore(data.layout.images), survey.untried_ratio
    stored = sum(store.path(photo).stat().st_size for photo in survey.hashes)
    yield Cost("photos", len(survey.rows) * ratio, survey.seconds * ratio, stored * ratio)
    count = len(vectors.image_cache(data)[1].missing(survey.hashes)) * (1 + ratio)
    operations, width = IMAGE_SIZES.get(data.features.image, RESNET_50)
    # Each photo brings a pseudo-text too, which takes no time to speak of but has a vector.
    yield Cost("image vectors", count, count * operations / speed, _vector_bytes(count, 2 * width))


def _painting_costs(data: Dataset, speed: float) -> Iterator[Cost]:
    keys = photos.text_keys(photos.prompts(data))
    if not any(keys):
        return
    try:
        count = len(photos.painting_cache(data)[1].missing(keys))
    except ModelError:  # the cost is worth knowing before one goes to find the weights
        count = len(set(keys) - {None})
    painting = data.features.painting
    passes = painting["steps"] * (2 if painting["guidance"] > 1 else 1)
    encoding, width = IMAGE_SIZES.get(data.features.image, RESNET_50)
    operations = (passes * DENOISING_STEP + DECODING) * ((painting["size"] or 512) / 512) ** 2 + encoding
    yield Cost(
        "Stable Diffusion", count, count * operations / speed, count * PAINTING_BYTES + _vector_bytes(count, width)
    )


def _training_costs(data: Dataset, speed: float) -> Iterator[Cost]:
    items = len(read_items(data, "item_id"))
    sessions = Sessions.from_arrow(read_table(data.layout.table("sessions")))
    examples = len(sessions.items) - len(sessions)
    for name, settings in data.models.items():
        if not isinstance(settings, MmsbrSettings) or is_trained(data, name):
            continue
        size = batch_size(settings, examples)
        steps = max(1, examples / size)
        candidates = items if settings.candidates == "catalogue" else np.sum(chance_in_batch(sessions, items, steps))
        d, tokens = settings.width, settings.features + settings.pivots
        # Forward and backward: 2R transformer layers for each candidate, and its score for each example.
        step = candidates * 6 * (2 * settings.layers * tokens * 6 * d * d + size * 3 * d)
        seconds = 2 * min(USUAL_EPOCHS, settings.max_epochs) * steps * step / speed  # one fit to select, one to serve
        yield Cost(f"{name}: examples", examples, float(seconds), items * 4 * (4 * d + 8 * data.features.dimensions))


def _vector_bytes(count: float, width: int) -> float:
    return count * width * 4 * 2  # once in the cache and once by item


def _operations_per_second(device: torch.device, dtype: torch.dtype) -> float:
    size = 8192 if device.type == "cuda" else 1024
    matrix = torch.rand(size, size, device=device, dtype=dtype)
    seconds = []
    for _ in range(6):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
