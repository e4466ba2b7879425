"""Small copies of photos to set into the page. They are cached, since most are shown again the next night."""

import base64
import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import pyarrow as pa
from PIL import Image

from windowshop.pipelines.config.dataset import Dataset
from windowshop.storage.errors import DataError
from windowshop.storage.images.decode import normalise
from windowshop.storage.images.local import LocalFile, locate
from windowshop.storage.images.store import ImageStore
from windowshop.storage.store.disk import DamagedError, digest, read_table, write_table

TABLE = "thumbnails"
SIZE = 160, 200
KEPT = 3  # times as many as one page shows


def thumbnails(data: Dataset, hashes: Sequence[str | None], locations: Sequence[str | None]) -> list[str | None]:
    """A WebP file in Base64 for each product: of its stored photo, or else of a local one. None is ever fetched."""
    store = ImageStore(data.layout.images)
    folder = data.source.image_folder(data.layout)
    folder = folder and folder.resolve()
    cache = _read_cache(data)
    shown: dict[str, bytes] = {}

    def thumbnail(content_hash: str | None, location: str | None) -> str | None:
        with suppress(DataError):
            if content_hash:
                return encoded(content_hash, partial(store.open, content_hash))
            if location:
                file = locate(location.strip(), folder)
                return encoded(digest(file), partial(_open_local, file, data.run.crawl.max_bytes))
        return None

    def encoded(key: str, photo: Callable[[], Image.Image]) -> str:
        shown[key] = shown.get(key) or cache.get(key) or _shrunk(photo())
        return base64.b64encode(shown[key]).decode()

    found = list(map(thumbnail, hashes, locations))
    if shown.keys() - cache.keys():
        kept = dict(islice((shown | cache).items(), KEPT * len(shown)))
        write_table(pa.table({"key": list(kept), "webp": list(kept.values())}), data.layout.table(TABLE))
    return found


def _read_cache(data: Dataset) -> dict[str, bytes]:
    with suppress(DamagedError):
        if (path := data.layout.table(TABLE)).exists():
            return dict(zip(*read_table(path).to_pydict().values(), strict=True))
    return {}


def _open_local(file: LocalFile, max_bytes: int) -> Image.Image:
    return Image.open(io.BytesIO(normalise(file.read(max_bytes))))


def _shrunk(photo: Image.Image) -> bytes:
    photo.thumbnail(SIZE)
    photo.save(webp := io.BytesIO(), "WEBP", quality=55, method=2)
    return webp.getvalue()
