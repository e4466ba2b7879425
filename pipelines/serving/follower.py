"""Keeping a local copy of the models that a bucket holds, which the service then reads like a project's own.

It runs in a process of its own: downloads take no time from requests, and S3's client does not survive a fork.
"""

import json
import re
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event, Thread

from windowshop.models import load
from windowshop.models.errors import DamagedModelError, ModelError
from windowshop.models.model_folder import DESCRIPTION, SERVED_FILES, is_whole, read_description, verify
from windowshop.storage.errors import DataError
from windowshop.storage.remote.model_bucket import Manifest, ModelBucket, bucket_url
from windowshop.storage.store.disk import digest, file_digest, read_json, replacing, write_json
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import FAULT, POINTER, Registry

FOLDER = "windowshop.followed"  # apart from any store, since what is not current is deleted here
POLL_SECONDS = 5.0
GRACE_SECONDS = 60.0  # workers may still read the histories of the version before
LONGEST_PAUSE_SECONDS = 600.0  # between two tries at a version that fails


class Copy:
    """One data set. `.files/` holds each file under its checksum, and a version's folder has links to those."""

    def __init__(self, registry: Registry, url: str, plugins: Collection[str] = ()) -> None:
        self._registry = registry
        self._bucket = ModelBucket(url)
        self._plugins = plugins
        self._files = registry.folder / ".files"
        self._failed: tuple[Manifest | None, float, float] = None, 0.0, 0.0  # with the pause, and when that ends

    def update(self) -> None:
        fault = self._registry.folder / FAULT
        with self._registry.lock():
            try:
                if self._take(self._bucket.manifest()):
                    fault.unlink(missing_ok=True)
            except Exception as error:  # whatever a bucket holds, the next look may find it mended
                with replacing(fault, durable=False) as temporary:
                    temporary.write_text(str(error), encoding="utf-8")

    def _take(self, manifest: Manifest) -> bool:
        """False during the pause after a failure, which keeps a large faulty file from being fetched over and over."""
        failed, pause, end = self._failed
        if manifest == failed and time.monotonic() < end:
            return False
        folder = self._registry.folder / digest(manifest.model_dump()) / manifest.version
        try:
            if not is_whole(folder, complete=False):
                self._fetch(manifest, folder)
            self._check_class(folder)
            if self._registry.published() != folder:
                load(folder)  # one that this install cannot open must not replace one that works
        except Exception:
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS) if manifest == failed else POLL_SECONDS
            self._failed = manifest, pause, time.monotonic() + pause
            raise
        pointer = self._registry.folder / POINTER
        if self._registry.published() != folder:
            write_json({"folder": self._registry.name_of(folder)}, pointer)
        elif time.time() - pointer.stat().st_mtime >= GRACE_SECONDS:
            for other in set(self._registry.folder.glob("[!.]*/")) - {folder.parent}:
                shutil.rmtree(other)
        return True

    def _fetch(self, manifest: Manifest, folder: Path) -> None:
        wanted = {name: manifest.files[name] for name in SERVED_FILES if name in manifest.files}
        for file in self._files.glob("*"):
            if file.name not in {stored.checksum for stored in wanted.values()}:
                file.unlink()
        try:
            with self._registry.adding(folder) as draft:
                for name, stored in wanted.items():
                    file = self._files / stored.checksum
                    if not (file.exists() and file_digest(file) == stored.checksum):
                        self._bucket.download(stored, file)
                    (draft / name).hardlink_to(file)
                    if name == DESCRIPTION:  # before the large files
                        self._check_class(draft)
                verify(draft)
        except DamagedModelError as error:
            raise DataError(f"{self._bucket.url} does not hold a whole model. Use `windowshop run`.") from error

    def _check_class(self, folder: Path) -> None:
        """Loading a plug-in imports the module that its folder names, and so runs that module's code."""
        description = read_description(folder)
        if "class" in description and (name := str(description["class"])) not in self._plugins:
            raise ModelError(
                f"The model at {self._bucket.url} is of the class {name[:200]!r}, which the service would have to "
                "import. If you trust it, allow it with --plugin."
            )


def _datasets_at(urls: Collection[str]) -> dict[str, str]:
    """Each address by its last part, which is the data set's name."""
    try:
        named = {url.rpartition("/")[2]: url for url in map(bucket_url, urls)}
    except ValueError as error:
        raise DataError(f"--from: {error}.") from error
    if len(named) < len(set(urls)) or not all(re.fullmatch(r"\w[\w-]*", name) for name in named):
        raise DataError("Each --from must end in the name of another data set, as in s3://BUCKET/FOLDER/shop.")
    return named


@contextmanager
def following(project: Path, addresses: Collection[str], plugins: Collection[str]) -> Iterator[tuple[Path, list[str]]]:
    """Yield a folder that stands for a project directory, with its data sets, and keep it up to date for as long."""
    urls = _datasets_at(addresses)
    folder = project / FOLDER
    for name, url in urls.items():
        _claim(Registry(Layout(folder, name).models), {"url": url, "plugins": sorted(plugins)})
    command = [sys.executable, "-P", "-m", __name__, json.dumps([str(folder), urls, list(plugins)])]
    stopping = Event()
    # In a session of its own, so that Ctrl-C does not reach it. It ends when its input closes, however this one ends.
    start = partial(subprocess.Popen, command, stdin=subprocess.PIPE, start_new_session=True)
    process = start()

    def replace_if_killed() -> None:
        nonlocal process
        while not stopping.wait(POLL_SECONDS):
            if process.poll() is not None:
                process.communicate()
                process = start()

    watcher = Thread(target=replace_if_killed, daemon=True)
    watcher.start()
    try:
        yield folder, list(urls)
    finally:
        stopping.set()
        watcher.join()
        process.terminate()
        process.communicate()


def _claim(registry: Registry, origin: dict[str, object]) -> None:
    """A copy that was made from another address, or under other terms, is not served meanwhile."""
    path = registry.folder / "origin.json"
    with registry.lock():
        if not (path.exists() and read_json(path) == origin):
            (registry.folder / POINTER).unlink(missing_ok=True)
            (registry.folder / FAULT).write_text("The model is being downloaded.", encoding="utf-8")
            write_json(origin, path)


def _follow(folder: str, urls: dict[str, str], plugins: list[str]) -> None:
    copies = [Copy(Registry(Layout(Path(folder), name).models), url, plugins) for name, url in urls.items()]
    while True:
        for copy in copies:
            copy.update()
        if select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
            return


if __name__ == "__main__":
    _follow(*json.loads(sys.argv[1]))
