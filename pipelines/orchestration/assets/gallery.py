"""Sample photos beside their pseudo-text and pseudo-images."""

import dagster as dg
import numpy as np
from PIL import ImageOps
from PIL.Image import Image

from windowshop.models.encoders.moments import unit_length
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import RIDGE
from windowshop.pipelines.orchestration.assets.views import table
from windowshop.pipelines.steps.features.item_features import read_catalogue
from windowshop.pipelines.steps.features.photos import usable_pictures
from windowshop.pipelines.steps.features.vectors import pseudo_texts
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.images.store import ImageStore
from windowshop.storage.store.disk import DamagedError

SAMPLES = 6
THUMBNAIL = 112, 112


def gallery(data: Dataset) -> dg.MarkdownMetadataValue:
    photos, generated = (usable_pictures(data, name).to_pylist() for name in ("images", "pseudo_images"))
    with_photo = [row for row, photo in enumerate(photos) if photo]
    if not with_photo:
        return dg.MetadataValue.md("No item has a photo.")
    rows = with_photo[:: -(-len(with_photo) // SAMPLES)]
    heading = "pseudo-image"
    pseudo_images = {row: generated[row] for row in rows}
    if data.features.pseudo_image == RIDGE:
        heading = "other photo nearest the pseudo-image vector"
        pseudo_images = {row: photos[other] for row, other in _nearest_photos(data, rows).items()}
    items = read_items(data, "item_id", "text")
    labels = pseudo_texts(data)
    store = ImageStore(data.layout.images)

    def thumbnail(content_hash: str | None) -> Image | None:
        try:
            return ImageOps.contain(store.open(content_hash), THUMBNAIL) if content_hash else None
        except DamagedError:  # the next run restores it
            return None

    return table(
        [
            {
                "item": items["item_id"][row].as_py(),
                "photo": thumbnail(photos[row]),
                "pseudo-text": labels[row],
                "text": items["text"][row].as_py(),
                heading: thumbnail(pseudo_images.get(row)),
            }
            for row in rows
        ]
    )


def _nearest_photos(data: Dataset, rows: list[int]) -> dict[int, int]:
    """A predicted vector has no picture of its own, so the closest real one shows what it means."""
    vectors = read_catalogue(data, current_prices=False).vectors
    if "pseudo_image" not in vectors:
        return {}
    real = vectors["image"]
    pseudo = vectors["pseudo_image"]
    cosines = np.where(real.present, pseudo.values[rows] @ unit_length(real.values).T, -np.inf)
    cosines[np.arange(len(rows)), rows] = -np.inf
    return {row: int(best) for row, best in zip(rows, cosines.argmax(1), strict=True) if pseudo.present[row]}
