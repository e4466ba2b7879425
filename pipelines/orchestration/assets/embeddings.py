"""Pictures, the four embeddings, and the features made of them."""

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.gallery import gallery
from windowshop.pipelines.orchestration.assets.spec import COMPUTED, Asset, Made
from windowshop.pipelines.orchestration.assets.views import table
from windowshop.pipelines.steps import checks
from windowshop.pipelines.steps.features import item_features as features
from windowshop.pipelines.steps.features import photos, vectors
from windowshop.storage.store.disk import file_digest


def images(data: Dataset) -> Made:
    """Product photos, read or crawled, decoded in full and stored by content."""
    return _pictures(data, "images", photos.crawl_photos(data))


def pseudo_images(data: Dataset) -> Made:
    """A picture painted from each item's text by Stable Diffusion. The `light` preset paints none."""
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
    """Each pseudo-image through the image encoder. The `light` preset predicts the vector from the text's instead."""
    return _embedded(vectors.pseudo_image_vectors(data))


def item_features(data: Dataset) -> Made:
    """The four vectors after PCA, with a price level and a category. A modality that an item lacks is masked."""
    memo = features.item_features(data)
    metadata = {f"with {name} (%)": round(100 * share, 1) for name, share in memo.facts["coverage"].items()}
    metadata |= {
        f"{name} variance kept (%)": round(100 * share, 1) for name, share in memo.facts["variance kept"].items()
    }
    return Made(memo.version, {"items": memo.facts["items"], **metadata, "photos and pseudo-modalities": gallery(data)})


def _pictures(data: Dataset, name: str, pictures: photos.Pictures) -> Made:
    metadata = {
        "items": pictures.statuses.total(),
        "coverage (%)": round(100 * pictures.statuses["ok"] / pictures.statuses.total(), 1),
        COMPUTED: pictures.computed,
        "statuses": table([{"status": status, "items": count} for status, count in pictures.statuses.most_common()]),
    }
    return Made(file_digest(data.layout.table(name)), metadata)


def _embedded(embedded: vectors.Embedded) -> Made:
    facts = {name: value for name, value in embedded.memo.facts.items() if value is not None}
    shown = {
        "coverage (%)": round(100 * facts["with a vector"] / facts["items"], 1),
        COMPUTED: embedded.computed,
        "from the cache": facts["distinct inputs"] - embedded.computed,
    }
    return Made(embedded.memo.version, facts | shown)


VECTORS = ["text_vectors", "image_vectors", "pseudo_text_vectors", "pseudo_image_vectors"]
ASSETS = [
    Asset("images", images, "python", ["items"], [checks.PHOTOS_ARRIVED]),
    Asset("pseudo_images", pseudo_images, "pytorch", ["items", "images"]),
    Asset("text_vectors", text_vectors, "pytorch", ["items"]),
    Asset("image_vectors", image_vectors, "pytorch", ["images"]),
    Asset("pseudo_text_vectors", pseudo_text_vectors, "pytorch", ["image_vectors"]),
    Asset("pseudo_image_vectors", pseudo_image_vectors, "pytorch", ["pseudo_images", *VECTORS[:2]]),
    Asset("item_features", item_features, "numpy", VECTORS, checks.FEATURE_CHECKS),
]
