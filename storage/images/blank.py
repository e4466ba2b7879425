"""What a stored photo's pixels say: whether it is blank, and which other files hold the same picture."""

import hashlib
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
from PIL import Image, ImageStat
from tqdm import tqdm

from windowshop.storage.images.store import ImageStore
from windowshop.storage.store.disk import DamagedError, read_table, write_table

FILE_NAME = "examined-v1.parquet"  # raise the number when the rules change
SHORTEST_SIDE = 16
# What noise leaves on one flat colour, in levels out of 255.
NOISE_RANGE = 24  # a thin chain or a small stud exceeds this
NOISE_DEVIATION = 3  # a weave or a grain exceeds this
NOISE_RANGE_OF_BLOCKS = 4  # noise averages out over a block, and a white product on white does not
_BLOCK = 8
_PHOTOS_PER_TASK = 64


class Examined(NamedTuple):
    pixels: str  # their hash, which a file's metadata does not change
    blank: str | None  # how, if it is


def examine(store: ImageStore, hashes: Collection[str]) -> dict[str, Examined]:
    """Each photo is decoded once in its life. Damaged ones are all set aside before `DamagedError` is raised."""
    path = store.folder / FILE_NAME
    known: dict[str, Examined] = {}
    with suppress(DamagedError):  # it is written anew
        if path.exists():
            known = {key: Examined(*rest) for key, *rest in zip(*read_table(path).to_pydict().values(), strict=True)}
    if new := [content_hash for content_hash in hashes if content_hash not in known]:
        known |= _examine_all(store, new)
        columns = {name: [getattr(one, name) for one in known.values()] for name in Examined._fields}
        write_table(pa.table({"content_hash": list(known), **columns}), path)
    if damaged := [content_hash for content_hash in new if content_hash not in known]:
        raise DamagedError(f"The stored photo {store.path(damaged[0])} is damaged; run again to restore it.")
    return known


def why_blank(photo: Image.Image) -> str | None:
    if min(photo.size) < SHORTEST_SIDE:
        return f"only {photo.width}x{photo.height} pixels"
    if _range(photo) > NOISE_RANGE or max(ImageStat.Stat(photo).stddev) > NOISE_DEVIATION:
        return None
    blocks = photo.resize((photo.width // _BLOCK, photo.height // _BLOCK), Image.Resampling.BOX)
    return "one flat colour" if _range(blocks) <= NOISE_RANGE_OF_BLOCKS else None


def _range(photo: Image.Image) -> int:
    return max(high - low for low, high in ImageStat.Stat(photo).extrema)


def _examine_all(store: ImageStore, hashes: list[str]) -> dict[str, Examined]:
    found: dict[str, Examined] = {}

    def work(batch: list[str]) -> int:
        for content_hash in batch:
            with suppress(DamagedError):
                photo = store.open(content_hash)
                found[content_hash] = Examined(hashlib.sha256(photo.tobytes()).hexdigest()[:32], why_blank(photo))
        return len(batch)

    waiting = iter(hashes)
    batches = iter(lambda: list(islice(waiting, _PHOTOS_PER_TASK)), [])
    progress = tqdm(total=len(hashes), desc="Examining photos", unit="photo", disable=None, delay=1)
    with progress, ThreadPoolExecutor(os.cpu_count()) as pool:
        for count in pool.map(work, batches):
            progress.update(count)
    return found
