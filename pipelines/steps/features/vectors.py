"""The four full-width embeddings. Each goes through the cache, and then into a table with a row for each item."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.catalogue import Vectors
from windowshop.models.encoders.moments import unit_length
from windowshop.models.encoders.weights import Weights
from windowshop.pipelines.cluster.fan_out import spread
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import CACHED_LABELS, OFF, RIDGE, Pooling
from windowshop.pipelines.steps.features.caching import (
    TOWER_TEXTS,
    find_weights,
    reference_missing,
    reference_nothing,
    vector_column,
)
from windowshop.pipelines.steps.features.labels import label_photos
from windowshop.pipelines.steps.features.loaded import image_encoder, joint_encoder, text_encoder
from windowshop.pipelines.steps.features.photos import (
    crawl_photos,
    generate_pseudo_images,
    keyed_texts,
    text_keys,
    usable_galleries,
)
from windowshop.pipelines.steps.features.ridge import FrozenRidge
from windowshop.pipelines.steps.graph import LABELS, PSEUDO_IMAGES, VECTORS
from windowshop.pipelines.steps.metadata import VectorsMetadata
from windowshop.pipelines.steps.step import CachedStep
from windowshop.pipelines.steps.tables import read_by_item, read_items, write_by_item
from windowshop.storage.images.store import ImageStore
from windowshop.storage.store.disk import DamagedError
from windowshop.storage.store.embedding_cache import EmbeddingCache, batched
from windowshop.storage.store.step_cache import Cached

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
    label_photos(data)
    return _embed_texts(data, VECTORS["pseudo_text"], pseudo_texts(data))


def pseudo_image_vectors(data: Dataset) -> Embedded:
    if not (data.features.is_joint and data.features.pseudo_image == RIDGE):
        reference_nothing(data, TOWER_TEXTS)
    if data.features.pseudo_image == RIDGE:
        return _predict_images(data, VECTORS["pseudo_image"])
    return _embed_pictures(data, VECTORS["pseudo_image"], "pseudo_images", generate_pseudo_images)


def pseudo_texts(data: Dataset) -> list[str | None]:
    table = LABELS.name if data.features.is_joint else "image_vectors"
    labels = read_by_item(data, table, "labels")["labels"].cast(pa.list_(pa.string()))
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
    kind = "text" if data.features.pooling == "mean" else "pooler"
    return weights, EmbeddingCache(
        data.layout.vectors, kind, weights.identity, data.features.max_tokens, *VECTORS["text"].recipe
    )


def image_cache(data: Dataset) -> tuple[Weights, EmbeddingCache]:
    weights = find_weights(data, "image")
    kind = "joint" if data.features.joint else "image"
    return weights, EmbeddingCache(data.layout.vectors, kind, weights.identity, *VECTORS["image"].recipe)


def _embed_texts(data: Dataset, step: VectorStep, texts: list[str | None]) -> Embedded:
    keys = text_keys(texts)
    if data.features.text == OFF or not any(keys):
        return _no_vectors(data, step)
    weights, cache = text_cache(data)
    if missing := reference_missing(data, step.name, cache, keys):
        work = partial(_encode_texts, weights, data.features.max_tokens, data.features.pooling, cache, step.name)
        spread(data, work, keyed_texts(missing, keys, texts), weights, TEXTS_PER_CHUNK, step.name)
    return _from_cache(data, step, weights.name, cache, keys, len(missing))


def _encode_texts(
    weights: Weights,
    max_tokens: int,
    pooling: Pooling,
    cache: EmbeddingCache,
    name: str,
    texts: Sequence[tuple[str, str]],
) -> None:
    encoder = text_encoder(weights, max_tokens, pooling)
    text_of = dict(texts)

    def encode(batch: Sequence[str]) -> pa.Table:
        return pa.table({"vector": vector_column(encoder.encode([text_of[key] for key in batch]), weights)})

    batches = encoder.batches(list(text_of.values()))
    cache.fill([[texts[row][0] for row in rows] for rows in batches], encode, name)


def _embed_pictures(
    data: Dataset, step: VectorStep, pictures: str, restore: Callable[[Dataset], object] | None
) -> Embedded:
    """A stored picture proves damaged only when it is opened. `restore`, its own step, then makes it again."""
    galleries = usable_galleries(data, pictures)
    keys = list(chain.from_iterable(galleries))
    if data.features.image == OFF or not keys:
        return _no_vectors(data, step)
    (weights, cache) = image_cache(data)
    store = ImageStore(data.layout.images)
    if missing := reference_missing(data, step.name, cache, keys):
        work = partial(_encode_pictures, weights, data.features.joint, store, cache, step.name)
        try:
            spread(data, work, missing, weights, PHOTOS_PER_CHUNK, step.name)
        except DamagedError:
            if not restore:
                raise
            left = cache.missing(keys)
            store.set_aside_damaged(left)
            restore(data)
            rest = _embed_pictures(data, step, pictures, None)
            return Embedded(rest.cached, len(missing) - len(left) + rest.computed)
    firsts = [gallery[0] if gallery else None for gallery in galleries]
    further = {row: gallery[1:] for row, gallery in enumerate(galleries) if len(gallery) > 1}
    return _from_cache(data, step, weights.name, cache, firsts, len(missing), further=further)


def picture_encoder(
    weights: Weights, joint: bool, store: ImageStore
) -> tuple[Callable[[Sequence[str]], pa.Table], int]:
    """From stored pictures to their rows in the cache, and how many it is best given at once."""

    def encode(batch: Sequence[str]) -> pa.Table:
        pictures = [partial(store.open, key) for key in batch]
        if joint:
            return pa.table({"vector": vector_column(joint_encoder(weights).encode_photos(pictures), weights)})
        values, labels = image_encoder(weights).encode(pictures, CACHED_LABELS)
        return pa.table({"vector": vector_column(values, weights), "labels": labels})

    return encode, (joint_encoder(weights) if joint else image_encoder(weights)).batch_size


def _encode_pictures(
    weights: Weights, joint: bool, store: ImageStore, cache: EmbeddingCache, name: str, keys: Sequence[str]
) -> None:
    encode, batch_size = picture_encoder(weights, joint, store)
    cache.fill(batched(keys, batch_size), encode, name)


def _predict_images(data: Dataset, step: VectorStep) -> Embedded:
    ridge = FrozenRidge(data)
    if not (fit := ridge.ensure()):
        return _no_vectors(data, step)
    cache = EmbeddingCache(data.layout.vectors, RIDGE, fit.version, ridge.source)
    missing = reference_missing(data, step.name, cache, ridge.keys)
    cache.fill(
        batched(missing, PREDICTIONS_PER_BATCH),
        lambda keys: pa.table({"vector": vector_column(ridge.predict(keys))}),
        step.name,
    )
    encoder = f"ridge regression from the text {'tower' if data.features.joint else 'vector'}"
    return _from_cache(data, step, encoder, cache, ridge.keys, len(missing), fit.metadata.seconds + ridge.tower_seconds)


def _from_cache(
    data: Dataset,
    step: VectorStep,
    encoder: str,
    cache: EmbeddingCache,
    keys: list[str | None],
    computed: int,
    fit_seconds: float = 0,
    further: Mapping[int, list[str]] | None = None,
) -> Embedded:
    """`further` are more keys by row, whose vectors are pooled with that of the row's own key."""
    further = further or {}
    every = [*keys, *chain.from_iterable(further.values())]

    def gather() -> VectorsMetadata:
        rows = cache.read(keys)
        seconds = cache.seconds(every)
        columns = {column: rows[column] for column in rows.column_names}
        if further:
            columns["vector"] = _pooled(Vectors.from_arrow(rows["vector"]), cache, further)
        write_by_item(data, step.name, columns | {"key": pa.array(keys, pa.string())})
        return VectorsMetadata(
            encoder=encoder,
            items=len(keys),
            with_a_vector=sum(map(bool, keys)),
            distinct_inputs=len(set(every) - {None}),
            cache=cache.folder.name,
            seconds=seconds and seconds + fit_seconds,
        )

    inputs = cache.folder.name, keys, list(further.items()), read_items(data, "item_id")["item_id"].to_pylist()
    return Embedded(step.run(data, gather, given=inputs), computed)


def _pooled(firsts: Vectors, cache: EmbeddingCache, further: Mapping[int, list[str]]) -> pa.Array:
    """Each row's sum of unit vectors. Only its direction counts from here on."""
    sums = unit_length(firsts.values)
    others = Vectors.from_arrow(cache.read(list(chain.from_iterable(further.values())))["vector"]).values
    np.add.at(sums, np.repeat(list(further), list(map(len, further.values()))), unit_length(others))
    return Vectors(sums, firsts.present).to_arrow()


def _no_vectors(data: Dataset, step: VectorStep) -> Embedded:
    reference_nothing(data, step.name)
    ids = read_items(data, "item_id")["item_id"].to_pylist()

    def write_nothing() -> VectorsMetadata:
        write_by_item(data, step.name, dict.fromkeys(("vector", "labels", "key"), pa.nulls(len(ids))))
        return VectorsMetadata(encoder=OFF, items=len(ids), with_a_vector=0, distinct_inputs=0)

    return Embedded(step.run(data, write_nothing, given=ids), 0)
