"""Where a model comes from: its encoders, its data and its config."""

from typing import Any

from windowshop.models.data.catalogue import MODALITIES
from windowshop.pipelines.config.dataset import RELEASE, Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.steps.features.photos import pseudo_image_cache
from windowshop.pipelines.steps.features.vectors import image_cache, text_cache
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import file_digest
from windowshop.storage.store.step_cache import recall


def encoders(data: Dataset) -> dict[str, str]:
    """The weights and settings behind each modality's stored vectors. Those of two encoders cannot be compared."""
    features = data.features
    made = {name: facts for name in MODALITIES if (facts := recall(data.layout, f"{name}_vectors"))["with a vector"]}

    def identity(modality: str) -> str:
        if getattr(features, modality) != OFF:
            weights, cache = (text_cache if modality == "text" else image_cache)(data)
            if made[modality].get("cache") == cache.folder.name:
                return weights.identity
        raise DataError(f"`{modality}_vectors` is out of date. Materialise it, or use `windowshop run`.")

    text = f"{identity('text')}, {features.max_tokens} tokens" if "text" in made else None
    image = identity("image") if "image" in made else None
    painted = features.uses_diffusion and "pseudo_image" in made
    source = (
        f"{pseudo_image_cache(data)[0].identity}, {features.diffusion_options}" if painted else f"ridge from {text}"
    )
    found = {
        "text": text,
        "image": image,
        "pseudo_text": f"{features.labels} labels of {image}; read by {text}",
        "pseudo_image": f"{source}; seen by {image}",
    }
    return {name: str(found[name]) for name in made}


def provenance(data: Dataset, name: str, features: dict[str, Any]) -> dict[str, Any]:
    """For a model's record. `features` is what `item_features` reported."""
    config = data.source.model_dump(mode="json") | data.split.model_dump(mode="json")
    config |= data.run.model_dump(mode="json", include={"features", "seed", "hide_items"})
    hashes = {table: file_digest(data.layout.table(table)) for table in ("events", "products")}
    return {
        "config": config | {"settings": data.models[name].model_dump(mode="json")},
        "data": hashes | {key: features[key] for key in ("sessions", "snapshot", "catalogue")},
        "encoders": features["encoders"],
        "pca": features["pca"],
        "code": RELEASE,
    }
