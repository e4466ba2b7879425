"""The steps' inputs from outside the pipeline, each as a value that changes when the input does."""

import os
from collections.abc import Callable
from pathlib import Path

import pyarrow.compute as pc

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.storage.images.crawl import is_url
from windowshop.storage.sessions.forgotten import Forgotten
from windowshop.storage.store.disk import digest, file_digest, read_table

REFIT = "refit"
MAX_WATCHED_PHOTOS = 50_000  # each costs a system call at every look


def files_version(files: list[Path]) -> str:
    return digest([(file, (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file in files])


def source_files(data: Dataset) -> str:
    local = files_version(data.source.watched_files(data.layout))
    return local + "".join(data.source.remote_versions(data.layout).values())


def forgotten_keys(data: Dataset) -> tuple[int, ...]:
    return Forgotten.of(data.layout).keys


def feature_settings(*keys: str) -> Callable[[Dataset], object]:
    return lambda data: [getattr(data.features, key) for key in keys]


def pca_file(data: Dataset) -> str:
    """`windowshop refit` changes it between runs."""
    return file_digest(path) if (path := data.layout.table("pca")).exists() else ""


def last_refit(data: Dataset) -> str:
    """It changes with each `windowshop refit`, also where there is no PCA."""
    return file_digest(path) if (path := data.layout.metadata(REFIT)).exists() else ""


def local_photos(data: Dataset) -> str:
    photos = _named_photos(data)
    folder = data.source.image_folder(data.layout)
    if folder is None or len(photos) > MAX_WATCHED_PHOTOS:
        return ""
    return digest([_stamp(folder, photo) for photo in photos if not is_url(photo)])


def has_unwatched_photos(data: Dataset) -> bool:
    """Whether only a run can tell that a photo has changed."""
    photos = _named_photos(data)
    return len(photos) > MAX_WATCHED_PHOTOS or any(map(is_url, photos))


def _named_photos(data: Dataset) -> list[str]:
    if data.features.image == OFF or not (items := data.layout.table("items")).exists():
        return []
    cells = read_table(items, ["image"])["image"].drop_null().unique().to_pylist()
    if data.features.photos > 1 and (gallery := data.layout.table("gallery")).exists():
        further = pc.list_slice(read_table(gallery, ["images"])["images"], 0, data.features.photos - 1)
        cells += pc.list_flatten(further).unique().to_pylist()
    return [cell.strip() for cell in cells]


def _stamp(folder: Path, photo: str) -> tuple[int, int, int] | None:
    try:
        stat = os.stat(os.path.join(folder, photo.replace("\\", "/")))  # noqa: PTH116, PTH118  # pathlib is slower
    except (OSError, ValueError):
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
