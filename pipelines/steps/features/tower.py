"""Texts through the text tower of the `joint` preset's image-text model, into the photos' space."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.sessions import Floats
from windowshop.models.encoders.weights import Weights
from windowshop.pipelines.cluster.fan_out import spread
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.caching import find_weights, reference_missing, vector_column
from windowshop.pipelines.steps.features.loaded import joint_encoder
from windowshop.pipelines.steps.features.photos import keyed_texts, text_keys
from windowshop.storage.store.embedding_cache import EmbeddingCache, batched

TEXTS_PER_CHUNK = 4096  # on a cluster


def tower_cache(data: Dataset) -> tuple[Weights, EmbeddingCache]:
    weights = find_weights(data, "image")
    return weights, EmbeddingCache(data.layout.vectors, "tower", weights.identity)


class TowerTexts:
    """Making it encodes the texts that the cache lacks. `name` is what refers to them there."""

    def __init__(self, data: Dataset, name: str, texts: Sequence[str | None]) -> None:
        self.keys = text_keys(texts)
        weights, self.cache = tower_cache(data)
        if missing := reference_missing(data, name, self.cache, self.keys):
            work = partial(_encode, weights, self.cache, name)
            spread(data, work, keyed_texts(missing, self.keys, texts), weights, TEXTS_PER_CHUNK, name)

    def read(self) -> Floats:
        """(texts, width), with zeros for None."""
        return Vectors.from_arrow(self.cache.read(self.keys)["vector"]).values


def _encode(weights: Weights, cache: EmbeddingCache, name: str, texts: Sequence[tuple[str, str]]) -> None:
    encoder = joint_encoder(weights)
    text_of = dict(texts)

    def encode(batch: Sequence[str]) -> pa.Table:
        return pa.table({"vector": vector_column(encoder.encode_texts([text_of[key] for key in batch]), weights)})

    cache.fill(batched(list(text_of), encoder.batch_size), encode, name)
