"""What a run will cost: the work still to do, at the speed that a real batch of it shows on this machine."""

import math
import shutil
import time
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
from tabulate import tabulate

from windowshop.models.data.catalogue import MODALITIES, Catalogue, Vectors
from windowshop.models.data.sessions import Indices, Sessions
from windowshop.models.errors import ModelError
from windowshop.models.evaluation.metrics import DEEPEST_RANK
from windowshop.models.recommenders import create
from windowshop.models.settings import NeuralSettings
from windowshop.models.trial import COMPARISON_EXAMPLES
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF, RIDGE
from windowshop.pipelines.steps.features import loaded, photos, vectors
from windowshop.pipelines.steps.features.tower import tower_cache
from windowshop.pipelines.steps.graph import SESSIONS
from windowshop.pipelines.steps.models.training import is_trained
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.images.outcome import Status
from windowshop.storage.images.store import ImageStore
from windowshop.storage.store.disk import read_table

TIMED_TEXTS = 64
TIMED_STEPS = 4  # of training
TIMED_COUNTING = 4096  # examples, for a model without steps
TIMED_EXAMPLES = 256  # of scoring
TIMED_ITEMS = 20_000  # a step of training costs the same for more, and scoring grows in proportion
USUAL_EPOCHS = 5
PSEUDO_IMAGE_BYTES = 30_000
MODEL_BYTES_PER_ITEM = 3_000


@dataclass(frozen=True)
class PhotoSurvey:
    """A crawl of some of the photos."""

    named: int  # distinct locations in the catalogue
    rows: list[dict[str, Any]]  # of the `images` table, for those tried
    fetched: int  # of those, the photos that were not in the store
    seconds: float
    further: int = 0  # photos in galleries, which are not tried

    @property
    def hashes(self) -> list[str]:
        return sorted({row["content_hash"] for row in self.rows if row["status"] == Status.OK})

    @property
    def untried_ratio(self) -> float:
        return (self.named + self.further) / len(self.rows) - 1 if self.rows else 0


@dataclass(frozen=True)
class Cost:
    step: str
    count: float
    seconds: float = 0
    size: float = 0  # bytes


def describe_costs(data: Dataset, survey: PhotoSurvey) -> Iterator[str]:
    texts = [text for text in read_items(data, "text")["text"].to_pylist() if text]
    text_of = dict(zip(photos.text_keys(texts), texts, strict=True))
    costs: list[Cost] = []
    faults = []

    def add(estimate: Callable[..., Cost], *arguments: object) -> None:
        try:
            costs.append(estimate(data, *arguments))
        except ModelError as fault:  # the other costs are still worth knowing
            faults.append(f"A RUN WOULD STOP, and the total leaves this step out: {fault}")
        except Exception as fault:
            if arguments[0] not in list(data.run.plugins):
                raise
            faults.append(f"{arguments[0]} could not be timed on a sample of the data ({fault!r}).")  # a run may work

    if texts and data.features.text != OFF:
        add(_text_vectors, text_of)
    if survey.hashes:
        add(_photos, survey)
        add(_image_vectors, survey)
    if texts and survey.hashes and data.features.uses_diffusion:
        add(_pseudo_images, survey)
    if texts and survey.hashes and data.features.joint and data.features.pseudo_image == RIDGE:
        add(_text_tower, text_of)
    loaded.release_encoders()
    features_change = any(cost.count for cost in costs)
    for name in data.models:
        if features_change or not is_trained(data, name):
            add(_training, name)

    seconds = sum(cost.seconds for cost in costs)
    size = sum(cost.size for cost in costs)
    rows = [(cost.step, f"{cost.count:,.0f}", *_spelled(cost.seconds, cost.size)) for cost in costs]
    rows.append(("total", "", *_spelled(seconds, size)))
    yield "A run on this machine, roughly, going by one batch of each step"
    table = tabulate(rows, ["step", "still to do", "time", "disk"], colalign=["left", "right", "right", "right"])
    yield from table.splitlines()
    free = shutil.disk_usage(data.layout.store).free
    yield f"{'TOO LITTLE DISK: ' if free < size else ''}{free / 1e9:,.1f} GB are free."
    yield from faults


def _text_vectors(data: Dataset, text_of: dict[str, str]) -> Cost:
    weights, cache = vectors.text_cache(data)
    if not (missing := cache.missing(list(text_of))):
        return Cost("text vectors", 0)
    encoder = loaded.text_encoder(weights, data.features.max_tokens, data.features.pooling)
    sample = [text_of[key] for key in missing[:: -(-len(missing) // TIMED_TEXTS)]]
    width = encoder.encode(sample[:1]).shape[1]  # which also warms it up
    seconds = _seconds_each(encoder.encode, sample)
    return Cost("text vectors", len(missing), len(missing) * seconds, len(missing) * _vector_bytes(width))


def _photos(data: Dataset, survey: PhotoSurvey) -> Cost:
    store = ImageStore(data.layout.images)
    size = sum(store.path(photo).stat().st_size for photo in survey.hashes) / len(survey.hashes)
    count = survey.fetched * survey.untried_ratio
    return Cost("photos", count, survey.seconds * survey.untried_ratio, count * size)


def _image_vectors(data: Dataset, survey: PhotoSurvey) -> Cost:
    weights, cache = vectors.image_cache(data)
    if not (missing := cache.missing(survey.hashes)):
        return Cost("image vectors", 0)
    encode, batch_size = vectors.picture_encoder(weights, data.features.joint, ImageStore(data.layout.images))
    sample = missing[:batch_size]
    width = encode(sample)["vector"].type.list_size  # which also warms it up
    count = len(missing) * (1 + survey.untried_ratio)
    # Each photo brings a pseudo-text too, which takes no time to speak of but has a vector.
    return Cost("image vectors", count, count * _seconds_each(encode, sample), count * 2 * _vector_bytes(width))


def _text_tower(data: Dataset, text_of: dict[str, str]) -> Cost:
    weights, cache = tower_cache(data)
    if not (missing := cache.missing(list(text_of))):
        return Cost("text tower", 0)
    encoder = loaded.joint_encoder(weights)
    sample = [text_of[key] for key in missing[: encoder.batch_size]]
    width = encoder.encode_texts(sample).shape[1]  # which also warms it up
    seconds = _seconds_each(encoder.encode_texts, sample)
    return Cost("text tower", len(missing), len(missing) * seconds, len(missing) * 2 * _vector_bytes(width))


def _pseudo_images(data: Dataset, survey: PhotoSurvey) -> Cost:
    """As if each photo that is named will arrive, but for those that the survey knows to be missing."""
    weights, cache = photos.pseudo_image_cache(data)
    items = read_items(data, "text", "image")
    failed = {None, *(row["location"] for row in survey.rows if row["status"] != Status.OK)}
    has_photo = np.array([location not in failed for location in items["image"].to_pylist()])
    texts = items["text"].take(photos.wanted_rows(data, has_photo)).drop_null().to_pylist()
    text_of = dict(zip(keys := photos.text_keys(texts), texts, strict=True))
    if not (missing := cache.missing(keys)):
        return Cost("Stable Diffusion", 0)
    from windowshop.models.encoders.diffusion import ImageGenerator

    generator = ImageGenerator(weights, **data.diffusion_options)
    seconds = _seconds_each(generator.generate, [text_of[key] for key in missing[: generator.batch_size]])
    runs = math.ceil(len(missing) * seconds / (60 * data.features.generate_minutes))
    step = "Stable Diffusion" if runs == 1 else f"Stable Diffusion, first of {runs:,} runs"
    count = len(missing) if runs == 1 else 60 * data.features.generate_minutes / seconds
    return Cost(step, count, count * seconds, count * PSEUDO_IMAGE_BYTES)


def _training(data: Dataset, name: str) -> Cost:
    """From a fit on the newest sessions. The item features need not exist yet, so random ones stand in."""
    settings = data.models[name]
    split = SESSIONS.metadata(data.layout)
    sessions = Sessions.from_arrow(read_table(data.layout.table("sessions")))
    examples = len(sessions.items) - len(sessions)
    timed = TIMED_COUNTING
    epochs = 1
    if isinstance(settings, NeuralSettings):
        from windowshop.models.training.batches import batch_size

        settings = settings.model_copy(update={"batch_size": (size := batch_size(settings, examples))})
        timed = TIMED_STEPS * size
        epochs = min(USUAL_EPOCHS, settings.max_epochs)
    sample = sessions[-max(2, timed * len(sessions) // examples) :]
    distinct, items = np.unique(sample.items, return_inverse=True)
    sample = Sessions(items, sample.offsets, sample.first_targets)
    others = np.setdiff1d(np.arange(min(split.items, TIMED_ITEMS)), distinct)
    catalogue = _random_catalogue(data, np.concatenate([distinct, others])[: max(len(distinct), TIMED_ITEMS)])

    model = create(settings, catalogue, repeats=split.repeats == "keep")
    started = time.perf_counter()
    curve = model.fit(sample, epochs=2).curve
    seconds = time.perf_counter() - started
    if isinstance(settings, NeuralSettings) and len(times := [row["seconds"] for row in curve if "seconds" in row]) > 1:
        seconds = times[-1] - times[-2]  # the first epoch warms up
    fits = data.run.seeds + 1  # the trials, and the model that is served
    training = fits * epochs * seconds * examples / (len(sample.items) - len(sample))
    scored = split.examples["test"] + min(split.examples["validation"], COMPARISON_EXAMPLES)
    each = _seconds_each(partial(model.top, k=DEEPEST_RANK), sample.examples().sample(TIMED_EXAMPLES, 0))
    scoring = data.run.seeds * scored * each * split.items / len(catalogue)
    return Cost(f"{name} examples", examples, training + scoring, split.items * MODEL_BYTES_PER_ITEM * bool(curve))


def _random_catalogue(data: Dataset, rows: Indices) -> Catalogue:
    size = len(rows)
    random = np.random.default_rng(0)
    items = read_items(data, "text", "image")
    named = [name for name in items.column_names if items[name].null_count < len(items)]
    given = [name for name in named if getattr(data.features, name) != OFF]
    modalities = MODALITIES if len(given) == 2 else given
    shapes = {name: (size, data.features.dimensions_of(name)) for name in modalities}
    everything = np.ones(size, dtype=bool)
    found = {
        name: Vectors(random.standard_normal(shape, dtype=np.float32) / 8, everything) for name, shape in shapes.items()
    }
    levels, categories = random.integers(1, 50, (2, size))
    return Catalogue(
        read_items(data, "item_id")["item_id"].take(rows).to_pylist(), levels, categories, everything, found
    )


def _seconds_each(work: Callable[[Any], object], batch: Sized) -> float:
    started = time.perf_counter()
    work(batch)
    return (time.perf_counter() - started) / len(batch)


def _spelled(seconds: float, size: float) -> tuple[str, str]:
    return str(timedelta(seconds=round(seconds))), f"{size / 1e6:,.0f} MB"


def _vector_bytes(width: int) -> int:
    return width * 4 * 2  # once in the cache and once by item
