"""What the steps that fill a cache share."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.sessions import Floats
from windowshop.models.encoders.weights import Weights, content_hash, locate, weight_files
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.graph import PSEUDO_IMAGES, VECTORS
from windowshop.pipelines.steps.inputs import files_version
from windowshop.pipelines.steps.metadata import WeightsMetadata
from windowshop.storage.store.embedding_cache import EmbeddingCache
from windowshop.storage.store.references import References
from windowshop.storage.store.step_cache import StepCache

CACHED_STEPS = PSEUDO_IMAGES.name, *(step.name for step in VECTORS.values())
# What the text tower reads. Stores of earlier releases have no references under these names.
TOWER_TEXTS = "tower_texts"
LABEL_NAMES = "label_names"
REFERRERS = *CACHED_STEPS, TOWER_TEXTS, LABEL_NAMES


def find_weights(data: Dataset, key: str, index_file: str = "config.json") -> Weights:
    """The encoder under `key` of `features`. A local one can weigh gigabytes, and is hashed only when it changes."""

    def cached_hash(path: Path) -> str:
        cache = StepCache(data.layout.metadata(f"{key}_weights"), WeightsMetadata)
        hashed = cache.get(files_version(weight_files(path)), lambda: WeightsMetadata(hash=content_hash(path)))
        return hashed.metadata.hash

    return locate(getattr(data.features, key), data.layout.project, index_file, cached_hash)


def reference_missing(data: Dataset, step: str, cache: EmbeddingCache, keys: Sequence[str | None]) -> list[str]:
    """Note that the step needs `keys`, and return those that are still to compute."""
    References(data.layout.folder).add(step, cache.folder.name, keys)
    return cache.missing(keys)


def reference_nothing(data: Dataset, step: str) -> None:
    """`gc` keeps cached embeddings that are configured, even when no configured model uses them."""
    references = References(data.layout.folder)
    if data.features == data.run.features or not references.of(step):
        references.add(step, "", [])


def vector_column(values: Floats, weights: Weights | None = None) -> pa.Array:
    if weights:
        weights.require_finite(values)
    return Vectors(values, np.ones(len(values), dtype=bool)).to_arrow()
