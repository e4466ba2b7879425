"""Real photos and generated ones, each stored by content and listed by item."""

import io
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.sessions import Flags, Indices, Sessions
from windowshop.models.encoders.weights import Weights
from windowshop.pipelines.cluster.fan_out import spread
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.steps.features.caching import find_weights, reference_nothing
from windowshop.pipelines.steps.graph import PSEUDO_IMAGES
from windowshop.pipelines.steps.metadata import PseudoImagesMetadata
from windowshop.pipelines.steps.tables import read_by_item, read_for_items, read_items, write_by_item
from windowshop.storage.images.crawl import Crawled, crawl
from windowshop.storage.images.screening import screen, usable
from windowshop.storage.images.store import ImageStore
from windowshop.storage.net.private_urls import reveal_urls
from windowshop.storage.store.disk import DamagedError, digest, read_table
from windowshop.storage.store.embedding_cache import EmbeddingCache, batched
from windowshop.storage.store.references import References

if TYPE_CHECKING:
    from windowshop.models.encoders.diffusion import ImageGenerator

PSEUDO_IMAGES_PER_CHUNK = 128  # on a cluster
KIND = "painting"  # part of the stored cache's name
GALLERY = "gallery"  # the column of `images` with the hashes of further usable photos
WAITING = "waiting"
_LABEL = "Pseudo-images"


@dataclass(frozen=True)
class Pictures:
    statuses: Counter[str]  # items by what became of their picture
    computed: int


def crawl_locations(data: Dataset, locations: Sequence[str | None], rows: Sequence[int] | None = None) -> Crawled:
    """Fetch and screen the photo at each location. They are of the items in `rows`, by default one for each item."""
    store = ImageStore(data.layout.images)
    folder = data.source.image_folder(data.layout)
    items = read_items(data, "item_id", "text", "category")
    items = items if rows is None else items.take(rows)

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


def usable_galleries(data: Dataset, name: str = "images") -> list[list[str]]:
    """Each item's usable pictures, of which the first need not be one."""
    firsts = usable_pictures(data, name).to_pylist()
    pooled = name == "images" and data.features.photos > 1
    further = read_by_item(data, name, GALLERY)[GALLERY].to_pylist() if pooled else [[]] * len(firsts)
    return [list(dict.fromkeys([first, *more] if first else more)) for first, more in zip(firsts, further, strict=True)]


def further_locations(data: Dataset) -> list[tuple[int, str]]:
    """The photos that are pooled with an item's first, each with the item's row."""
    if data.features.image == OFF or data.features.photos == 1:
        return []
    galleries = read_for_items(data, "gallery", "images")
    return [(row, one) for row, gallery in enumerate(galleries) for one in (gallery or [])[: data.features.photos - 1]]


def crawl_photos(data: Dataset) -> Pictures:
    cells = read_items(data, "image")["image"].to_pylist()
    count = len(cells)
    further = further_locations(data)
    rows, locations = zip(*enumerate([None] * count if data.features.image == OFF else cells), *further, strict=True)
    with References(data.layout.folder).crawling():
        crawled = crawl_locations(data, locations, list(rows))
        columns = {name: crawled.table[name][:count] for name in crawled.table.column_names}
        if data.features.photos > 1:
            galleries: list[list[str]] = [[] for _ in cells]
            for row, photo in zip(rows[count:], usable(crawled.table[count:]).to_pylist(), strict=True):
                galleries[row] += [photo] if photo else []
            columns[GALLERY] = pa.array(galleries, pa.list_(pa.string()))
        write_by_item(data, "images", columns)
    return Pictures(Counter(columns["status"].to_pylist()), crawled.computed)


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


def generated_for(data: Dataset) -> set[str]:
    """The kinds of item whose generated picture a configured model reads."""
    readers = [
        one for one in data.models.values() if one.reads_content and not {"text", "image", "pseudo"} & {*one.without}
    ]
    return {kind for settings in readers for kind in settings.pseudo_images_for if data.features.uses_diffusion}


def wanted_rows(data: Dataset, has_photo: Flags) -> Indices:
    """The items to generate for, the most needed first: those without a photo, and then by their training sessions."""
    kinds = generated_for(data)
    wanted = np.where(has_photo, "with_photo" in kinds, "without_photo" in kinds)
    table = read_table(data.layout.table("sessions"))
    counts = Sessions.from_arrow(table.filter(pc.equal(table["part"], "train"))).counts(len(wanted))
    order = np.lexsort((-counts, has_photo))
    return order[wanted[order]]


def generate_pseudo_images(data: Dataset) -> Pictures:
    """As many as `generate_minutes` allows. A picture that an earlier run made is used, whether wanted or not."""
    has_photo = np.array(list(map(bool, usable_galleries(data))))
    # Without any photo there is nothing to compare a pseudo-image with.
    possible = data.features.uses_diffusion and has_photo.any()
    texts = read_items(data, "text")["text"].to_pylist() if possible else [None] * len(has_photo)
    keys = text_keys(texts)
    made: dict[str, str | None] = {}
    missing: list[str] = []
    seconds = None
    if any(keys):
        weights, cache = pseudo_image_cache(data)
        store = ImageStore(data.layout.images)
        References(data.layout.folder).add(PSEUDO_IMAGES.name, cache.folder.name, keys)
        made = _generated(cache, store, keys)
        wanted = dict.fromkeys(keys[row] for row in wanted_rows(data, has_photo).tolist())
        if missing := [key for key in wanted if key and key not in made]:
            deadline = time.time() + 60 * data.features.generate_minutes
            work = partial(_generate, weights, data.diffusion_options, store, cache, deadline)
            try:
                spread(data, work, keyed_texts(missing, keys, texts), weights, PSEUDO_IMAGES_PER_CHUNK, _LABEL)
            finally:
                _generator.cache_clear()
            made = _generated(cache, store, keys)
        seconds = cache.seconds(list(made)) if made else None
    else:
        reference_nothing(data, PSEUDO_IMAGES.name)
    status_of = dict.fromkeys(missing, WAITING) | {key: "ok" if image else "blocked" for key, image in made.items()}
    statuses = [status_of.get(key or "", "none") for key in keys]
    hashes = [made.get(key or "") for key in keys]

    def write() -> PseudoImagesMetadata:
        columns = {"content_hash": pa.array(hashes, pa.string()), "status": pa.array(statuses)}
        write_by_item(data, PSEUDO_IMAGES.name, columns)
        return PseudoImagesMetadata(seconds=seconds, waiting=statuses.count(WAITING))

    PSEUDO_IMAGES.run(data, write, given=(read_items(data, "item_id")["item_id"].to_pylist(), statuses, hashes))
    return Pictures(Counter(statuses), len(made.keys() & missing))


def waiting_pseudo_images(data: Dataset) -> int:
    """How many items the last run left for the next."""
    has_run = data.features.uses_diffusion and data.layout.metadata(PSEUDO_IMAGES.name).exists()
    return PSEUDO_IMAGES.metadata(data.layout).waiting if has_run else 0


def _generated(cache: EmbeddingCache, store: ImageStore, keys: list[str | None]) -> dict[str, str | None]:
    """The picture of each text that has one in the store, or None where it was blocked."""
    held = sorted(set(filter(None, keys)) - set(cache.missing(keys)))
    hashes = cache.read(held)["content_hash"].to_pylist() if held else []
    return {key: image for key, image in zip(held, hashes, strict=True) if not image or store.has(image)}


def _generate(
    weights: Weights,
    options: dict[str, Any],
    store: ImageStore,
    cache: EmbeddingCache,
    deadline: float,
    texts: Sequence[tuple[str, str]],
) -> None:
    if time.time() > deadline:  # a later chunk on a cluster
        return
    generator = _generator(weights, **options)
    text_of = dict(texts)

    def generate(batch: Sequence[str]) -> pa.Table:
        hashes: list[str | None] = []
        for image in generator.generate([text_of[key] for key in batch]):
            if image:
                image.save(png := io.BytesIO(), "PNG", compress_level=1)
            hashes.append(store.put(png.getvalue()) if image else None)
        return pa.table({"content_hash": pa.array(hashes, pa.string())})

    cache.fill(batched(list(text_of), generator.batch_size), generate, _LABEL, deadline)


@lru_cache(maxsize=1)  # for a worker's next chunk
def _generator(weights: Weights, **options: Any) -> "ImageGenerator":
    from windowshop.models.encoders.diffusion import ImageGenerator

    return ImageGenerator(weights, **options)
