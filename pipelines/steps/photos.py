"""Real photos and painted ones, each stored by content and listed by item."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import pyarrow as pa

from windowshop.models.encoders.weights import Weights, locate
from windowshop.pipelines.config import Dataset
from windowshop.pipelines.encoder_settings import OFF
from windowshop.pipelines.steps.tables import read_by_item, read_items, write_by_item
from windowshop.storage.cache import Cache
from windowshop.storage.disk import digest
from windowshop.storage.images.crawl import Crawled, crawl
from windowshop.storage.images.store import ImageStore

if TYPE_CHECKING:
    from windowshop.models.encoders.diffusion import Painter

PROMPTS_PER_CHUNK = 8


@dataclass(frozen=True)
class Pictures:
    statuses: Counter[str]  # items by what became of their picture
    computed: int


def crawl_locations(data: Dataset, locations: Sequence[str | None]) -> Crawled:
    folder = data.source.image_folder(data.layout)
    return crawl(locations, store=ImageStore(data.layout.images), image_folder=folder, settings=data.run.crawl)


def crawl_photos(data: Dataset) -> Pictures:
    locations = read_items(data, "image")["image"].to_pylist()
    crawled = crawl_locations(data, [None] * len(locations) if data.features.image == OFF else locations)
    write_by_item(data, "images", {name: crawled.table[name] for name in crawled.table.column_names})
    return Pictures(Counter(crawled.table["status"].to_pylist()), crawled.computed)


def text_keys(texts: Sequence[str | None]) -> list[str | None]:
    return [digest(text) if text else None for text in texts]


def painting_cache(data: Dataset) -> tuple[Weights, Cache]:
    weights = locate(data.features.pseudo_image, data.layout.home, "model_index.json")
    return weights, Cache(data.layout.vectors, "painting", weights.identity, data.features.painting)


def paint_pseudo_images(data: Dataset) -> Pictures:
    photos = read_by_item(data, "images", "content_hash")["content_hash"]
    # Without any photo there is nothing to compare a pseudo-image with.
    wanted = data.features.paints and photos.null_count < len(photos)
    texts = read_items(data, "text")["text"].to_pylist() if wanted else [None] * len(photos)
    keys = text_keys(texts)
    hashes, computed = _painted(data, keys, dict(zip(keys, texts, strict=True))) if any(keys) else (keys, 0)
    statuses = ["ok" if image else "blocked" if key else "none" for key, image in zip(keys, hashes, strict=True)]
    write_by_item(data, "pseudo_images", {"content_hash": pa.array(hashes, pa.string()), "status": pa.array(statuses)})
    return Pictures(Counter(statuses), computed)


def _painted(
    data: Dataset, keys: list[str | None], texts: dict[str | None, str | None]
) -> tuple[list[str | None], int]:
    weights, paintings = painting_cache(data)
    store = ImageStore(data.layout.images)

    @cache
    def painter() -> "Painter":
        from windowshop.models.encoders.diffusion import Painter

        return Painter(weights, **data.features.painting)

    def paint(chunk: Sequence[str]) -> pa.Table:
        hashes: list[str | None] = []
        for image in painter().paint([str(texts[key]) for key in chunk]):
            if image:
                image.save(png := io.BytesIO(), "PNG", compress_level=1)
            hashes.append(store.put(png.getvalue()) if image else None)
        return pa.table({"content_hash": pa.array(hashes, pa.string())})

    missing = paintings.missing(keys)
    if held := list(set(keys) - {None, *missing}):
        hashes = paintings.read(held)["content_hash"].to_pylist()
        missing += [str(key) for key, image in zip(held, hashes, strict=True) if image and not store.has(image)]
    paintings.fill(missing, paint, PROMPTS_PER_CHUNK, "Pseudo-images")
    return paintings.read(keys)["content_hash"].to_pylist(), len(missing)
