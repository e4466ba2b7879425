"""The four full-width embeddings. Each goes through the cache, and then into a table with a row for each item."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from windowshop.models.catalogue import Vectors
from windowshop.models.encoders.ridge import FOLDS, predict_images
from windowshop.models.encoders.weights import Weights, locate
from windowshop.models.sessions import Floats
from windowshop.pipelines.config import RELEASE, Dataset
from windowshop.pipelines.encoder_settings import CACHED_LABELS, OFF, RIDGE
from windowshop.pipelines.steps.photos import text_keys
from windowshop.pipelines.steps.tables import read_by_item, read_items, write_by_item
from windowshop.storage.cache import Cache
from windowshop.storage.disk import file_digest
from windowshop.storage.images.store import ImageStore
from windowshop.storage.memo import Memo, remember

if TYPE_CHECKING:
    from windowshop.models.encoders.image import ImageEncoder
    from windowshop.models.encoders.text import TextEncoder

TEXTS_PER_CHUNK = 512
IMAGES_PER_CHUNK = 256


@dataclass(frozen=True)
class Embedded:
    memo: Memo  # its facts: the encoder, the items, those that have a vector, and the distinct inputs
    computed: int


def text_vectors(data: Dataset) -> Embedded:
    return _embed_texts(data, "text_vectors", read_items(data, "text")["text"].to_pylist())


def image_vectors(data: Dataset) -> Embedded:
    return _embed_images(data, "image_vectors", "images")


def pseudo_text_vectors(data: Dataset) -> Embedded:
    return _embed_texts(data, "pseudo_text_vectors", pseudo_texts(data))


def pseudo_image_vectors(data: Dataset) -> Embedded:
    if data.features.pseudo_image == RIDGE:
        return _predict_images(data, "pseudo_image_vectors")
    return _embed_images(data, "pseudo_image_vectors", "pseudo_images")


def pseudo_texts(data: Dataset) -> list[str | None]:
    labels = read_by_item(data, "image_vectors", "labels")["labels"].to_pylist()
    return [", ".join(names[: data.features.labels]) if names else None for names in labels]


def read_vectors(data: Dataset, name: str) -> Vectors | None:
    """None where no item has one."""
    column = read_by_item(data, name, "vector")["vector"]
    return Vectors.from_arrow(column) if column.null_count < len(column) else None


def text_cache(data: Dataset) -> tuple[Weights, Cache]:
    weights = locate(data.features.text, data.layout.home)
    return weights, Cache(data.layout.vectors, "text", weights.identity, data.features.max_tokens)


def image_cache(data: Dataset) -> tuple[Weights, Cache]:
    weights = locate(data.features.image, data.layout.home)
    return weights, Cache(data.layout.vectors, "image", weights.identity)


def _embed_texts(data: Dataset, name: str, texts: list[str | None]) -> Embedded:
    keys = text_keys(texts)
    if data.features.text == OFF or not any(keys):
        return _no_vectors(data, name)
    weights, cache = text_cache(data)
    text_of = {key: text for key, text in zip(keys, texts, strict=True) if text}

    def encode(chunk: Sequence[str]) -> pa.Table:
        encoder = _text_encoder(weights, data.features.max_tokens)
        return pa.table({"vector": _column(encoder.encode([text_of[key] for key in chunk]), weights)})

    missing = sorted(cache.missing(keys), key=lambda key: len(text_of[key]))
    cache.fill(missing, encode, TEXTS_PER_CHUNK, name)
    return _from_cache(data, name, weights, cache, keys, len(missing))


def _embed_images(data: Dataset, name: str, pictures: str) -> Embedded:
    keys = read_by_item(data, pictures, "content_hash")["content_hash"].to_pylist()
    if data.features.image == OFF or not any(keys):
        return _no_vectors(data, name)
    weights, cache = image_cache(data)
    store = ImageStore(data.layout.images)

    def encode(chunk: Sequence[str]) -> pa.Table:
        values, labels = _image_encoder(weights).encode([partial(store.open, key) for key in chunk], CACHED_LABELS)
        return pa.table({"vector": _column(values, weights), "labels": labels})

    missing = cache.missing(keys)
    cache.fill(missing, encode, IMAGES_PER_CHUNK, name)
    return _from_cache(data, name, weights, cache, keys, len(missing))


def _predict_images(data: Dataset, name: str) -> Embedded:
    def predict() -> dict[str, Any]:
        text, image = read_vectors(data, "text_vectors"), read_vectors(data, "image_vectors")
        if not (text and image):
            return _write_nothing(data, name)
        items = read_items(data, "text", "known")
        # Items with the same text share a fold, so none is predicted from its twin's photo.
        folds = np.array([int(key or "0", 16) % FOLDS for key in text_keys(items["text"].to_pylist())])
        predicted = predict_images(text, image, folds, items["known"].to_numpy())
        write_by_item(data, name, {"vector": predicted.to_arrow()})
        return _facts("ridge regression from the text vector", len(items), int(predicted.present.sum()))

    inputs = [file_digest(data.layout.table(table)) for table in ("text_vectors", "image_vectors")]
    memo = remember(
        data.layout, name, [name], (RELEASE, inputs, read_items(data, "known")["known"].to_pylist()), predict
    )
    return Embedded(memo, 0 if memo.reused else memo.facts["with a vector"])


def _from_cache(
    data: Dataset, name: str, weights: Weights, cache: Cache, keys: list[str | None], computed: int
) -> Embedded:
    def gather() -> dict[str, Any]:
        rows = cache.read(keys)
        write_by_item(data, name, {column: rows[column] for column in rows.column_names})
        return _facts(weights.name, len(keys), sum(map(bool, keys)), len(set(keys) - {None}))

    inputs = cache.folder.name, keys, read_items(data, "item_id")["item_id"].to_pylist()
    return Embedded(remember(data.layout, name, [name], inputs, gather), computed)


def _no_vectors(data: Dataset, name: str) -> Embedded:
    inputs = read_items(data, "item_id")["item_id"].to_pylist()
    return Embedded(remember(data.layout, name, [name], inputs, lambda: _write_nothing(data, name)), 0)


def _write_nothing(data: Dataset, name: str) -> dict[str, Any]:
    size = len(read_items(data, "item_id"))
    write_by_item(data, name, {"vector": pa.nulls(size), "labels": pa.nulls(size)})
    return _facts(OFF, size, 0)


def _facts(encoder: str, items: int, present: int, distinct: int | None = None) -> dict[str, Any]:
    return {"encoder": encoder, "items": items, "with a vector": present, "distinct inputs": distinct or present}


def _column(values: Floats, weights: Weights) -> pa.Array:
    weights.require_finite(values)
    return Vectors(values, np.ones(len(values), dtype=bool)).to_arrow()


def release_encoders() -> None:
    """Leave their memory to training."""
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
