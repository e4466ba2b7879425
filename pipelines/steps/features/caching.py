"""What the steps that fill a cache share."""

from collections.abc import Sequence
from pathlib import Path

from windowshop.models.encoders.weights import Weights, content_hash, locate, weight_files
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.ingest import files_version
from windowshop.storage.store.embedding_cache import Cache
from windowshop.storage.store.references import Claims
from windowshop.storage.store.step_cache import remember

CACHED_STEPS = "pseudo_images", "text_vectors", "image_vectors", "pseudo_text_vectors", "pseudo_image_vectors"


def find_weights(data: Dataset, key: str, index_file: str = "config.json") -> Weights:
    """The encoder under `key` of `features`. A local one can weigh gigabytes, and is hashed only when it changes."""

    def remembered_hash(path: Path) -> str:
        version = files_version(weight_files(path))
        memo = remember(data.layout, f"{key}_weights", [], version, lambda: {"hash": content_hash(path)})
        return str(memo.facts["hash"])

    return locate(getattr(data.features, key), data.layout.home, index_file, remembered_hash)


def claim_missing(data: Dataset, step: str, cache: Cache, keys: Sequence[str | None]) -> list[str]:
    """Claim `keys` for the step, and return those that are still to compute."""
    Claims(data.layout.folder).add(step, cache.folder.name, keys)
    return cache.missing(keys)


def claim_nothing(data: Dataset, step: str) -> None:
    """A step that only rests, because no configured model reads its vectors, keeps its claim."""
    claims = Claims(data.layout.folder)
    if data.features == data.run.features or not claims.of(step):
        claims.add(step, "", [])
