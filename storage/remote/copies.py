"""The local copy of a table that is kept elsewhere, in `fetched/NAME` below the data set's folder."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from windowshop.storage.remote.files import Listing
from windowshop.storage.store.disk import DamagedError, digest, read_json, replacing, write_json
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.settings import TableSettings

log = logging.getLogger(__name__)

FOLDER = "fetched"
_THREADS = 8


@dataclass(frozen=True)
class LocalCopy:
    name: str  # `events` or `items`
    settings: TableSettings
    layout: Layout

    @property
    def folder(self) -> Path:
        return self.layout.folder / FOLDER / self.name

    @property
    def pattern(self) -> Path:
        """Matches the copied files, from the project directory."""
        return self.folder.relative_to(self.layout.project) / "**" / "*"

    def remote_version(self) -> str:
        """What `update` would return now. It writes nothing, so it needs no lock."""
        with self._listing(None) as listing:
            return _version(listing)

    def update(self) -> str:
        """Fetch what has changed, and return the version. An unchanged file is not touched, so later steps skip it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=".spill-", dir=self.folder.parent) as scratch,
            self._listing(Path(scratch, "rows")) as listing,
        ):
            self._mirror(listing)
            return _version(listing)

    @contextmanager
    def _listing(self, spool: Path | None) -> Iterator[Listing]:
        # Imported here, so that a shop with local files loads neither SQLAlchemy nor fsspec.
        if self.settings.database and self.settings.query:
            from windowshop.storage.remote.query import query_result

            arguments = self.settings.database, self.settings.query, self.layout.project
            with query_result(*arguments, self.name, spool) as listing:
                yield listing
        else:
            from windowshop.storage.remote.bucket import list_objects

            yield list_objects(self.settings.path)

    def _mirror(self, listing: Listing) -> None:
        manifest = self.folder.with_suffix(".json")
        stamps: dict[str, str] = {}
        with suppress(DamagedError):
            stamps = read_json(manifest).get("files", {}) if manifest.exists() else {}

        def stamp(name: str) -> str:
            """Of the copy too, which a killed run may have replaced without noting it."""
            stat = path.stat() if (path := self.folder / name).is_file() else None
            return digest(listing[name].version, stat and (stat.st_size, stat.st_mtime_ns))

        def save(name: str) -> None:
            with replacing(self.folder / name) as temporary:
                listing[name].save(temporary)
            stamps[name] = stamp(name)

        self._remove_others({self.folder / name for name in listing})
        if not (changed := [name for name in listing if stamps.get(name) != stamp(name)]):
            return
        log.info(f"fetching {self.name}: {len(changed):,} of {len(listing):,} files")
        try:
            save(changed[0])  # on this thread, where an interrupt reaches a long query
            with ThreadPoolExecutor(_THREADS) as pool:
                list(pool.map(save, changed[1:]))
        finally:
            write_json({"files": {name: stamps.get(name) for name in listing}}, manifest)

    def _remove_others(self, wanted: set[Path]) -> None:
        for path in sorted(self.folder.rglob("*"), reverse=True):  # a folder after its files
            if path.is_file() and path not in wanted:
                path.unlink()
            elif path.is_dir() and not any(path.iterdir()):
                path.rmdir()


def discard(layout: Layout, name: str) -> bool:
    """Remove a table's copy, and say whether there was one. What is missing is fetched again when it is needed."""
    if existed := (folder := layout.folder / FOLDER / name).exists():
        shutil.rmtree(folder)
    return existed


def _version(listing: Listing) -> str:
    return digest({name: file.version for name, file in listing.items()})
