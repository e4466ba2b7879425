"""What a data set's last whole run started from, and what has changed since. Nothing here reads or fetches a source."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from windowshop.pipelines.config.dataset import RELEASE, Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.steps.ingest import files_version, read_items
from windowshop.storage.images.crawl import is_url
from windowshop.storage.store.disk import digest, file_digest, read_json, write_json

MAX_WATCHED_PHOTOS = 50_000  # each costs a system call at every look


@dataclass(frozen=True)
class Inputs:
    """A hash of each thing that a run depends on. A run learns the last two on its way."""

    files: str
    config: str
    release: str
    photos: str = ""
    pca: str = ""  # which `windowshop refit` changes

    @classmethod
    def now(cls, data: Dataset) -> "Inputs":
        return cls.at_start(data).with_photos(data).with_pca(data)

    @classmethod
    def at_start(cls, data: Dataset) -> "Inputs":
        models = {name: settings.identity() for name, settings in data.models.items()}
        config = digest([part.model_dump() for part in (data.source, data.split, data.run)], models)
        return cls(files_version(data.source.watched_files(data.layout)), config, RELEASE)

    def with_photos(self, data: Dataset) -> "Inputs":
        return replace(self, photos=_photos_version(data))

    def with_pca(self, data: Dataset) -> "Inputs":
        return replace(self, pca=file_digest(path) if (path := data.layout.table("pca")).exists() else "")

    def record(self, data: Dataset) -> None:
        write_json(asdict(self), data.layout.report("last_run"))


def changes(data: Dataset, now: Inputs) -> list[str] | None:
    """The fields of `now` that differ from the last whole run's. None if there has been no such run."""
    marker, evaluation = data.layout.report("last_run"), data.layout.report("evaluation")
    if marker.exists():
        then = read_json(marker)
        return [name for name, version in asdict(now).items() if then[name] != version]
    if not evaluation.exists():
        return None
    # A store from before the marker tells only when it was last run.
    newer = any(file.stat().st_ctime > evaluation.stat().st_mtime for file in data.source.watched_files(data.layout))
    return ["files", "release"] if newer else ["release"]


def awaits_gate(data: Dataset) -> bool:
    """Whether a model that a rollback held back may now be judged."""
    history = data.registry.history()
    return bool(history.decision and history.decision.action == "held" and not history.pinned)


def has_unwatched_photos(data: Dataset) -> bool:
    """Whether only a run can tell that a photo has changed."""
    photos = _photos(data)
    return len(photos) > MAX_WATCHED_PHOTOS or any(map(is_url, photos))


def _photos(data: Dataset) -> list[str]:
    if data.features.image == OFF or not data.layout.table("items").exists():
        return []
    return [cell.strip() for cell in read_items(data, "image")["image"].drop_null().unique().to_pylist()]


def _photos_version(data: Dataset) -> str:
    photos, folder = _photos(data), data.source.image_folder(data.layout)
    if folder is None or len(photos) > MAX_WATCHED_PHOTOS:
        return ""
    return digest([_stamp(folder, photo) for photo in photos if not is_url(photo)])


def _stamp(folder: Path, photo: str) -> tuple[int, int, int] | None:
    try:
        stat = os.stat(os.path.join(folder, photo.replace("\\", "/")))  # noqa: PTH116, PTH118  # pathlib is slower
    except (OSError, ValueError):
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
