"""Pictures, the four embeddings, and the features made of them."""

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.gallery import gallery
from windowshop.pipelines.orchestration.assets.missing_photos import missing_photos
from windowshop.pipelines.orchestration.assets.spec import COMPUTED, Asset, Made
from windowshop.pipelines.orchestration.assets.views import table
from windowshop.pipelines.steps import checks, graph
from windowshop.pipelines.steps.features import photos, vectors
from windowshop.pipelines.steps.features.item_features import build_item_features
from windowshop.storage.store.disk import file_digest


def images(data: Dataset) -> Made:
    """Product photos, read or crawled, decoded in full and stored by content."""
    made = _pictures(data, "images", photos.crawl_photos(data))
    return Made(made.version, made.metadata | missing_photos(data))


def pseudo_images(data: Dataset) -> Made:
    """A picture generated from each item's text by Stable Diffusion. `light` and `joint` generate none."""
    return _pictures(data, "pseudo_images", photos.generate_pseudo_images(data))


def text_vectors(data: Dataset) -> Made:
    """Each item's text, through BERT or the configured text encoder."""
    return _embedded(vectors.text_vectors(data))


def image_vectors(data: Dataset) -> Made:
    """Each photo's vector and likeliest labels, from one pass of GoogLeNet or the configured image encoder."""
    return _embedded(vectors.image_vectors(data))


def pseudo_text_vectors(data: Dataset) -> Made:
    """Each photo's top labels, read as text by the text encoder."""
    return _embedded(vectors.pseudo_text_vectors(data))


def pseudo_image_vectors(data: Dataset) -> Made:
    """Each pseudo-image through the image encoder. `light` and `joint` predict the vector from the text instead."""
    return _embedded(vectors.pseudo_image_vectors(data))


def item_features(data: Dataset) -> Made:
    """The four vectors after PCA, with a price level and a category. A modality that an item lacks is masked."""
    cached = build_item_features(data)
    features = cached.metadata
    metadata = {f"with {name} (%)": round(100 * share, 1) for name, share in features.coverage.items()}
    metadata |= {f"{name} variance kept (%)": round(100 * found.kept, 1) for name, found in features.drift.items()}
    return Made(cached.version, {"items": features.items, **metadata, "photos and pseudo-modalities": gallery(data)})


def _pictures(data: Dataset, name: str, pictures: photos.Pictures) -> Made:
    metadata = {
        "items": pictures.statuses.total(),
        "coverage (%)": round(100 * pictures.statuses["ok"] / pictures.statuses.total(), 1),
        COMPUTED: pictures.computed,
        "statuses": table([{"status": status, "items": count} for status, count in pictures.statuses.most_common()]),
    }
    return Made(file_digest(data.layout.table(name)), metadata)


def _embedded(embedded: vectors.Embedded) -> Made:
    found = embedded.cached.metadata
    shown = {
        "coverage (%)": round(100 * found.with_a_vector / found.items, 1),
        COMPUTED: embedded.computed,
        "from the cache": found.distinct_inputs - embedded.computed,
    }
    if found.seconds is not None:
        shown["seconds to compute, over all runs"] = found.seconds
    return Made(embedded.cached.version, found.model_dump(exclude={"seconds", "cache"}) | shown)


ASSETS = [
    Asset(graph.IMAGES, images, "python", [checks.PHOTOS_ARRIVED], uses_gpu=False),
    Asset(graph.PSEUDO_IMAGES, pseudo_images, "pytorch"),
    Asset(graph.VECTORS["text"], text_vectors, "pytorch"),
    Asset(graph.VECTORS["image"], image_vectors, "pytorch"),
    Asset(graph.VECTORS["pseudo_text"], pseudo_text_vectors, "pytorch"),
    Asset(graph.VECTORS["pseudo_image"], pseudo_image_vectors, "pytorch"),
    Asset(graph.ITEM_FEATURES, item_features, "numpy", checks.FEATURE_CHECKS, uses_gpu=False),
]
