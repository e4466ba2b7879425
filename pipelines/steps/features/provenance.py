"""Which encoders the stored vectors come from."""

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.steps.features.photos import pseudo_image_cache
from windowshop.pipelines.steps.features.vectors import image_cache, text_cache
from windowshop.pipelines.steps.graph import VECTORS
from windowshop.storage.errors import DataError


def encoders(data: Dataset) -> dict[str, str]:
    """The weights and settings behind each modality's stored vectors. Those of two encoders cannot be compared."""
    features = data.features
    stored = {name: step.metadata(data.layout) for name, step in VECTORS.items()}
    made = {name: found for name, found in stored.items() if found.with_a_vector}

    def identity(modality: str) -> str:
        if getattr(features, modality) != OFF:
            weights, cache = (text_cache if modality == "text" else image_cache)(data)
            if made[modality].cache == cache.folder.name:
                return weights.identity
        raise DataError(f"`{modality}_vectors` is out of date. Materialise it, or use `windowshop run`.")

    pooling = "" if features.pooling == "mean" else f", {features.pooling}"
    text = f"{identity('text')}, {features.max_tokens} tokens{pooling}" if "text" in made else None
    image = identity("image") if "image" in made else None
    source = "ridge from its text tower" if features.joint else f"ridge from {text}"
    if features.uses_diffusion and "pseudo_image" in made:
        source = f"{pseudo_image_cache(data)[0].identity}, {data.diffusion_options}"
    found = {
        "text": text,
        "image": image,
        "pseudo_text": f"{features.labels} labels of {image}; read by {text}",
        "pseudo_image": f"{source}; seen by {image}",
    }
    return {name: str(found[name]) for name in made}
