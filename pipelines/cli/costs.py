"""What a run will cost: the arithmetic still to do, over the speed that this machine shows on a matrix product."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from tabulate import tabulate

from windowshop.models.data.sessions import Sessions
from windowshop.models.device import best_device, fast_dtype
from windowshop.models.encoders.weights import Weights
from windowshop.models.errors import ModelError
from windowshop.models.recommenders.neural import VALIDATION_EXAMPLES
from windowshop.models.settings import BlendSettings, MmsbrSettings, NeuralSettings
from windowshop.models.training.batches import batch_size, chance_as_candidate
from windowshop.models.trial import COMPARISON_EXAMPLES
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF, PRESETS, Features
from windowshop.pipelines.steps.features import photos, vectors
from windowshop.pipelines.steps.graph import SESSIONS
from windowshop.pipelines.steps.models.training import is_trained
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.images.store import ImageStore
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.embedding_cache import Cache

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
STEP_OVERHEAD_SECONDS = {"cpu": 0.005, "cuda": 0.002}
SECONDS_PER_SCORE = 4e-9  # to rank one item for one example
USUAL_EPOCHS = 5
USUAL_LENGTH = 4  # of a prefix
SESSION_LAYERS = {"blend": 1, "stamp": 2}  # d x d products for each entry; about 8 in the other models


@dataclass(frozen=True)
class PhotoSurvey:
    """A crawl of some of the photos."""

    named: int  # distinct locations in the catalogue
    rows: list[dict[str, Any]]  # those tried
    fetched: int  # of those, the photos that were not in the store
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
    estimate = _Estimate(data)
    costs = [*estimate.texts(), *estimate.photos(survey), *estimate.painting(survey)]
    costs += estimate.training(features_change=any(cost.count for cost in costs))
    seconds, size = sum(cost.seconds for cost in costs), sum(cost.size for cost in costs)
    rows = [(cost.step, f"{cost.count:,.0f}", *_spelled(cost.seconds, cost.size)) for cost in costs]
    rows.append(("total", "", *_spelled(seconds, size)))
    yield f"A run on this machine ({estimate.device.type}), roughly, without downloading weights"
    yield tabulate(rows, ["step", "still to do", "time", "disk"], colalign=["left", "right", "right", "right"])
    if not data.features.uses_diffusion and survey.named and estimate.text_keys:
        paper = estimate.painting_cost(len(estimate.text_keys), Features.model_validate("paper"))
        yield 'Stable Diffusion is not used. With features = "paper" it would take {} and {}.'.format(
            *_spelled(paper.seconds, paper.size)
        )
    free = shutil.disk_usage(data.layout.store).free
    yield f"{'TOO LITTLE DISK: ' if free < size else ''}{free / 1e9:,.1f} GB are free."
    yield from (f"A RUN WOULD STOP: {fault}" for fault in estimate.faults)


class _Estimate:
    def __init__(self, data: Dataset) -> None:
        self.data, self.features, self.device = data, data.features, best_device()
        self.speed = _operations_per_second(self.device, fast_dtype(self.device)) * ENCODER_EFFICIENCY[self.device.type]
        texts = [text for text in read_items(data, "text")["text"].to_pylist() if text]
        self.text_keys = dict(zip(photos.text_keys(texts), texts, strict=True))
        self.faults: list[ModelError] = []

    def texts(self) -> Iterator[Cost]:
        if self.features.text != OFF and self.text_keys:
            missing = self._missing(vectors.text_cache, list(self.text_keys))
            tokens = sum(
                min(len(self.text_keys[key]) / LETTERS_PER_TOKEN + 2, self.features.max_tokens) for key in missing
            )
            operations, width = TEXT_SIZES.get(self.features.text, BERT)
            yield Cost(
                "text vectors", len(missing), tokens * operations / self.speed, _vector_bytes(len(missing), width)
            )

    def photos(self, survey: PhotoSurvey) -> Iterator[Cost]:
        if not survey.hashes:
            return
        store, ratio = ImageStore(self.data.layout.images), survey.untried_ratio
        stored = sum(store.path(photo).stat().st_size for photo in survey.hashes) / len(survey.hashes)
        yield Cost("photos", survey.fetched * ratio, survey.seconds * ratio, survey.fetched * ratio * stored)
        count = len(self._missing(vectors.image_cache, survey.hashes)) * (1 + ratio)
        operations, width = IMAGE_SIZES.get(self.features.image, RESNET_50)
        # Each photo brings a pseudo-text too, which takes no time to speak of but has a vector.
        yield Cost("image vectors", count, count * operations / self.speed, _vector_bytes(count, 2 * width))

    def painting(self, survey: PhotoSurvey) -> Iterator[Cost]:
        if self.features.uses_diffusion and survey.hashes and self.text_keys:
            yield self.painting_cost(len(self._missing(photos.pseudo_image_cache, list(self.text_keys))), self.features)

    def painting_cost(self, count: int, features: Features) -> Cost:
        painting = features.diffusion_options
        passes = painting["steps"] * (2 if painting["guidance"] > 1 else 1)
        encoding, width = IMAGE_SIZES.get(features.image, RESNET_50)
        operations = (passes * DENOISING_STEP + DECODING) * ((painting["size"] or 512) / 512) ** 2 + encoding
        size = count * PAINTING_BYTES + _vector_bytes(count, width)
        return Cost("Stable Diffusion", count, count * operations / self.speed, size)

    def training(self, *, features_change: bool) -> Iterator[Cost]:
        speed = _operations_per_second(self.device, torch.float32) * TRAINING_EFFICIENCY[self.device.type]
        items = len(read_items(self.data, "item_id"))
        sessions = Sessions.from_arrow(read_table(self.data.layout.table("sessions")))
        examples = len(sessions.items) - len(sessions)
        asked = SESSIONS.metadata(self.data.layout).examples
        for name, settings in self.data.models.items():
            if is_trained(self.data, name) and not features_change:
                continue
            scored = asked["test"] + min(asked["validation"], COMPARISON_EXAMPLES)
            if not isinstance(settings, NeuralSettings):
                yield Cost(f"{name} examples", examples, scored * items * SECONDS_PER_SCORE, 0)
                continue
            size = batch_size(settings, examples)
            steps = max(1, examples / size)
            candidates = chance_as_candidate(sessions, items, settings, steps).sum()
            d = getattr(settings, "width", 100)
            # Forward and backward: each candidate's score for each example, and the encoding of its entries.
            operations = 6 * size * (candidates * d + USUAL_LENGTH * SESSION_LAYERS.get(name, 8) * d * d)
            if isinstance(settings, MmsbrSettings):  # 2R transformer layers for each candidate
                operations += 6 * candidates * 2 * settings.layers * (settings.features + settings.pivots) * 6 * d * d
            epochs = min(USUAL_EPOCHS, settings.max_epochs)
            scored += epochs * min(asked["validation"], VALIDATION_EXAMPLES)
            if isinstance(settings, BlendSettings):  # it trains on where the others start again, and feeds a re-ranker
                scored, epochs = scored + 2 * min(settings.ranker_examples, examples // 3), epochs + 3
            else:
                epochs *= 2  # one fit to select, and one to serve
            seconds = epochs * steps * (operations / speed + STEP_OVERHEAD_SECONDS[self.device.type])
            seconds += scored * items * (2 * d / speed + SECONDS_PER_SCORE)
            yield Cost(f"{name} examples", examples, float(seconds), items * 4 * (4 * d + 8 * self.features.dimensions))

    def _missing(
        self, find: Callable[[Dataset], tuple[Weights, Cache]], keys: Sequence[str | None]
    ) -> Sequence[str | None]:
        try:
            return find(self.data)[1].missing(keys)
        except ModelError as fault:  # the cost is worth knowing before one goes to find the weights
            self.faults.append(fault)
            return keys


def _spelled(seconds: float, size: float) -> tuple[str, str]:
    return str(timedelta(seconds=round(seconds))), f"{size / 1e6:,.0f} MB"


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
