"""Real photos and generated ones, each stored by content and listed by item."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from windowshop.models.encoders.weights import Weights
from windowshop.pipelines.cluster.fan_out import spread
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.steps.features.caching import find_weights, reference_missing, reference_nothing
from windowshop.pipelines.steps.graph import PSEUDO_IMAGES
from windowshop.pipelines.steps.metadata import PseudoImagesMetadata
from windowshop.pipelines.steps.tables import read_by_item, read_items, write_by_item
from windowshop.storage.images.crawl import Crawled, crawl
from windowshop.storage.images.screening import screen, usable
from windowshop.storage.images.store import ImageStore
from windowshop.storage.net.private_urls import reveal_urls
from windowshop.storage.store.disk import DamagedError, digest
from windowshop.storage.store.embedding_cache import EmbeddingCache, batched
from windowshop.storage.store.references import References

if TYPE_CHECKING:
    from windowshop.models.encoders.diffusion import ImageGenerator

PSEUDO_IMAGES_PER_CHUNK = 128  # on a cluster
KIND = "painting"  # part of the stored cache's name
_LABEL = "Pseudo-images"


@dataclass(frozen=True)
class Pictures:
    statuses: Counter[str]  # items by what became of their picture
    computed: int


def crawl_locations(data: Dataset, locations: Sequence[str | None]) -> Crawled:
    """Fetch and screen the photo at each item's location."""
    store = ImageStore(data.layout.images)
    folder = data.source.image_folder(data.layout)
    items = read_items(data, "item_id", "text", "category")

    def attempt() -> Crawled:
        found = crawl(reveal_urls(locations, data.layout), store=store, image_folder=folder, settings=data.run.crawl)
        return replace(found, table=screen(found.table, items, store))

    try:
        return attempt()
    except DamagedError:  # stored photos were set aside, and are fetched again now
        return attempt()


def usable_pictures(data: Dataset, name: str = "images") -> pa.ChunkedArray:
    """Each item's content hash, or null where its picture is missing, blank or a placeholder."""
    return usable(read_by_item(data, name, "content_hash", "status"))


def crawl_photos(data: Dataset) -> Pictures:
    locations = read_items(data, "image")["image"].to_pylist()
    with References(data.layout.folder).crawling():
        crawled = crawl_locations(data, [None] * len(locations) if data.features.image == OFF else locations)
        write_by_item(data, "images", {name: crawled.table[name] for name in crawled.table.column_names})
    return Pictures(Counter(crawled.table["status"].to_pylist()), crawled.computed)


def text_keys(texts: Sequence[str | None]) -> list[str | None]:
    keys = {text: digest(text) if text else None for text in set(texts)}
    return [keys[text] for text in texts]


def keyed_texts(wanted: list[str], keys: list[str | None], texts: Sequence[str | None]) -> list[tuple[str, str]]:
    text_of = dict(zip(keys, texts, strict=True))
    return [(key, str(text_of[key])) for key in wanted]


def pseudo_image_cache(data: Dataset) -> tuple[Weights, EmbeddingCache]:
    weights = find_weights(data, "pseudo_image", "model_index.json")
    return weights, EmbeddingCache(
        data.layout.vectors, KIND, weights.identity, data.diffusion_options, *PSEUDO_IMAGES.recipe
    )


def generate_pseudo_images(data: Dataset) -> Pictures:
    photos = usable_pictures(data)
    # Without any photo there is nothing to compare a pseudo-image with.
    wanted = data.features.uses_diffusion and photos.null_count < len(photos)
    texts = read_items(data, "text")["text"].to_pylist() if wanted else [None] * len(photos)
    keys = text_keys(texts)
    missing: list[str] = []
    hashes = keys
    seconds = None
    if any(keys):
        weights, cache = pseudo_image_cache(data)
        if missing := _not_generated(data, cache, keys):
            work = partial(_generate, weights, data.diffusion_options, ImageStore(data.layout.images), cache)
            try:
                spread(data, work, keyed_texts(missing, keys, texts), weights, PSEUDO_IMAGES_PER_CHUNK, _LABEL)
            finally:
                _generator.cache_clear()
        hashes = cache.read(keys)["content_hash"].to_pylist()
        seconds = cache.seconds(keys)
    else:
        reference_nothing(data, PSEUDO_IMAGES.name)
    statuses = ["ok" if image else "blocked" if key else "none" for key, image in zip(keys, hashes, strict=True)]

    def write() -> PseudoImagesMetadata:
        columns = {"content_hash": pa.array(hashes, pa.string()), "status": pa.array(statuses)}
        write_by_item(data, PSEUDO_IMAGES.name, columns)
        return PseudoImagesMetadata(seconds=seconds)

    PSEUDO_IMAGES.run(data, write, given=(read_items(data, "item_id")["item_id"].to_pylist(), keys, hashes))
    return Pictures(Counter(statuses), len(missing))


def _not_generated(data: Dataset, cache: EmbeddingCache, keys: list[str | None]) -> list[str]:
    """The texts that have no pseudo-image yet, or whose picture has left the store."""
    missing = reference_missing(data, PSEUDO_IMAGES.name, cache, keys)
    store = ImageStore(data.layout.images)
    if held := sorted({key for key in keys if key} - set(missing)):
        hashes = cache.read(held)["content_hash"].to_pylist()
        missing += [key for key, image in zip(held, hashes, strict=True) if image and not store.has(image)]
    return missing


def _generate(
    weights: Weights,
    options: dict[str, Any],
    store: ImageStore,
    cache: EmbeddingCache,
    texts: Sequence[tuple[str, str]],
) -> None:
    generator = _generator(weights, **options)
    text_of = dict(texts)

    def generate(batch: Sequence[str]) -> pa.Table:
        hashes: list[str | None] = []
        for image in generator.generate([text_of[key] for key in batch]):
            if image:
                image.save(png := io.BytesIO(), "PNG", compress_level=1)
            hashes.append(store.put(png.getvalue()) if image else None)
        return pa.table({"content_hash": pa.array(hashes, pa.string())})

    cache.fill(batched(list(text_of), generator.batch_size), generate, _LABEL)


@lru_cache(maxsize=1)  # for a worker's next chunk
def _generator(weights: Weights, **options: Any) -> "ImageGenerator":
    from windowshop.models.encoders.diffusion import ImageGenerator

    return ImageGenerator(weights, **options)
