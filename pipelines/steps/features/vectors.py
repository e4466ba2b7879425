"""The four full-width embeddings. Each goes through the cache, and then into a table with a row for each item."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.sessions import Floats
from windowshop.models.encoders.weights import Weights
from windowshop.pipelines.cluster.fan_out import leave_cluster, spread
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import CACHED_LABELS, OFF, RIDGE
from windowshop.pipelines.steps.features.caching import find_weights, reference_missing, reference_nothing
from windowshop.pipelines.steps.features.photos import (
    crawl_photos,
    generate_pseudo_images,
    keyed_texts,
    text_keys,
    usable_pictures,
)
from windowshop.pipelines.steps.features.ridge import FrozenRidge
from windowshop.pipelines.steps.graph import PSEUDO_IMAGES, VECTORS
from windowshop.pipelines.steps.metadata import VectorsMetadata
from windowshop.pipelines.steps.step import CachedStep
from windowshop.pipelines.steps.tables import read_by_item, read_items, write_by_item
from windowshop.storage.images.store import ImageStore
from windowshop.storage.store.disk import DamagedError
from windowshop.storage.store.embedding_cache import EmbeddingCache, batched
from windowshop.storage.store.step_cache import Cached

if TYPE_CHECKING:
    from windowshop.models.encoders.image import ImageEncoder
    from windowshop.models.encoders.text import TextEncoder

VectorStep = CachedStep[VectorsMetadata]

PREDICTIONS_PER_BATCH = 4096
TEXTS_PER_CHUNK = 8192  # these two on a cluster
PHOTOS_PER_CHUNK = 2048


@dataclass(frozen=True)
class Embedded:
    cached: Cached[VectorsMetadata]
    computed: int


def text_vectors(data: Dataset) -> Embedded:
    return _embed_texts(data, VECTORS["text"], read_items(data, "text")["text"].to_pylist())


def image_vectors(data: Dataset) -> Embedded:
    return _embed_pictures(data, VECTORS["image"], "images", crawl_photos)


def pseudo_text_vectors(data: Dataset) -> Embedded:
    return _embed_texts(data, VECTORS["pseudo_text"], pseudo_texts(data))


def pseudo_image_vectors(data: Dataset) -> Embedded:
    if data.features.pseudo_image == RIDGE:
        return _predict_images(data, VECTORS["pseudo_image"])
    return _embed_pictures(data, VECTORS["pseudo_image"], "pseudo_images", generate_pseudo_images)


def pseudo_texts(data: Dataset) -> list[str | None]:
    labels = read_by_item(data, "image_vectors", "labels")["labels"].cast(pa.list_(pa.string()))
    return list(pc.binary_join(pc.list_slice(labels, 0, data.features.labels), ", ").to_pylist())


def read_vectors(data: Dataset, name: str) -> Vectors | None:
    """None where no item has one."""
    column = read_by_item(data, name, "vector")["vector"]
    return Vectors.from_arrow(column) if column.null_count < len(column) else None


def modality_seconds(data: Dataset) -> dict[str, float | None]:
    """How long each modality of the present catalogue took to compute, in whichever runs. Diffusion is included.

    None for one that no item has, or of which some vector was cached without its time.
    """
    seconds = {name: step.metadata(data.layout).seconds for name, step in VECTORS.items()}
    if seconds["pseudo_image"] and data.features.uses_diffusion:
        generating = PSEUDO_IMAGES.metadata(data.layout).seconds
        seconds["pseudo_image"] = generating and generating + seconds["pseudo_image"]
    return seconds


def text_cache(data: Dataset) -> tuple[Weights, EmbeddingCache]:
    weights = find_weights(data, "text")
    return weights, EmbeddingCache(
        data.layout.vectors, "text", weights.identity, data.features.max_tokens, *VECTORS["text"].recipe
    )


def image_cache(data: Dataset) -> tuple[Weights, EmbeddingCache]:
    weights = find_weights(data, "image")
    return weights, EmbeddingCache(data.layout.vectors, "image", weights.identity, *VECTORS["image"].recipe)


def _embed_texts(data: Dataset, step: VectorStep, texts: list[str | None]) -> Embedded:
    keys = text_keys(texts)
    if data.features.text == OFF or not any(keys):
        return _no_vectors(data, step)
    weights, cache = text_cache(data)
    if missing := reference_missing(data, step.name, cache, keys):
        work = partial(_encode_texts, weights, data.features.max_tokens, cache, step.name)
        spread(data, work, keyed_texts(missing, keys, texts), weights, TEXTS_PER_CHUNK, step.name)
    return _from_cache(data, step, weights.name, cache, keys, len(missing))


def _encode_texts(
    weights: Weights, max_tokens: int, cache: EmbeddingCache, name: str, texts: Sequence[tuple[str, str]]
) -> None:
    encoder = _text_encoder(weights, max_tokens)
    text_of = dict(texts)

    def encode(batch: Sequence[str]) -> pa.Table:
        return pa.table({"vector": _column(encoder.encode([text_of[key] for key in batch]), weights)})

    batches = encoder.batches(list(text_of.values()))
    cache.fill([[texts[row][0] for row in rows] for rows in batches], encode, name)


def _embed_pictures(
    data: Dataset, step: VectorStep, pictures: str, restore: Callable[[Dataset], object] | None
) -> Embedded:
    """A stored picture proves damaged only when it is opened. `restore`, its own step, then makes it again."""
    keys = usable_pictures(data, pictures).to_pylist()
    if data.features.image == OFF or not any(keys):
        return _no_vectors(data, step)
    (weights, cache) = image_cache(data)
    store = ImageStore(data.layout.images)
    if missing := reference_missing(data, step.name, cache, keys):
        try:
            spread(
                data,
                partial(_encode_pictures, weights, store, cache, step.name),
                missing,
                weights,
                PHOTOS_PER_CHUNK,
                step.name,
            )
        except DamagedError:
            if not restore:
                raise
            left = cache.missing(keys)
            store.set_aside_damaged(left)
            restore(data)
            rest = _embed_pictures(data, step, pictures, None)
            return Embedded(rest.cached, len(missing) - len(left) + rest.computed)
    return _from_cache(data, step, weights.name, cache, keys, len(missing))


def _encode_pictures(
    weights: Weights, store: ImageStore, cache: EmbeddingCache, name: str, keys: Sequence[str]
) -> None:
    encoder = _image_encoder(weights)

    def encode(batch: Sequence[str]) -> pa.Table:
        values, labels = encoder.encode([partial(store.open, key) for key in batch], CACHED_LABELS)
        return pa.table({"vector": _column(values, weights), "labels": labels})

    cache.fill(batched(keys, encoder.batch_size), encode, name)


def _predict_images(data: Dataset, step: VectorStep) -> Embedded:
    ridge = FrozenRidge(data)
    if not (fit := ridge.ensure()):
        return _no_vectors(data, step)
    cache = EmbeddingCache(data.layout.vectors, RIDGE, fit.version, VECTORS["text"].metadata(data.layout).cache)
    missing = reference_missing(data, step.name, cache, ridge.keys)
    cache.fill(
        batched(missing, PREDICTIONS_PER_BATCH),
        lambda keys: pa.table({"vector": _full(ridge.predict(keys))}),
        step.name,
    )
    encoder = "ridge regression from the text vector"
    return _from_cache(data, step, encoder, cache, ridge.keys, len(missing), fit.metadata.seconds)


def _from_cache(
    data: Dataset,
    step: VectorStep,
    encoder: str,
    cache: EmbeddingCache,
    keys: list[str | None],
    computed: int,
    fit_seconds: float = 0,
) -> Embedded:
    def gather() -> VectorsMetadata:
        rows = cache.read(keys)
        seconds = cache.seconds(keys)
        columns = {column: rows[column] for column in rows.column_names}
        write_by_item(data, step.name, columns | {"key": pa.array(keys, pa.string())})
        return _metadata(encoder, keys, cache.folder.name, seconds and seconds + fit_seconds)

    inputs = cache.folder.name, keys, read_items(data, "item_id")["item_id"].to_pylist()
    return Embedded(step.run(data, gather, given=inputs), computed)


def _no_vectors(data: Dataset, step: VectorStep) -> Embedded:
    reference_nothing(data, step.name)
    ids = read_items(data, "item_id")["item_id"].to_pylist()

    def write_nothing() -> VectorsMetadata:
        write_by_item(data, step.name, dict.fromkeys(("vector", "labels", "key"), pa.nulls(len(ids))))
        return _metadata(OFF, [None] * len(ids))

    return Embedded(step.run(data, write_nothing, given=ids), 0)


def _metadata(
    encoder: str, keys: Sequence[str | None], cache: str | None = None, seconds: float | None = None
) -> VectorsMetadata:
    present = [key for key in keys if key]
    return VectorsMetadata(
        encoder=encoder,
        items=len(keys),
        with_a_vector=len(present),
        distinct_inputs=len(set(present)),
        cache=cache,
        seconds=seconds,
    )


def _column(values: Floats, weights: Weights) -> pa.Array:
    weights.require_finite(values)
    return _full(values)


def _full(values: Floats) -> pa.Array:
    return Vectors(values, np.ones(len(values), dtype=bool)).to_arrow()


def release_encoders() -> None:
    """Leave their memory to training, and the cluster to others."""
    leave_cluster()
    _text_encoder.cache_clear()
    _image_encoder.cache_clear()


# An encoder, and torch with it, is loaded only when there is work for it; the real and the pseudo pass share it.
@lru_cache(maxsize=1)
def _text_encoder(weights: Weights, max_tokens: int) -> "TextEncoder":
    from windowshop.models.encoders.text import TextEncoder

    return TextEncoder(weights, max_tokens)


@lru_cache(maxsize=1)
def _image_encoder(weights: Weights) -> "ImageEncoder":
    from windowshop.models.encoders.image import ImageEncoder

    return ImageEncoder(weights)
