"""Photos that are files, confined to the image folder."""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from windowshop.storage.images.outcome import PhotoError, Status, too_many_bytes


class LocalFile(NamedTuple):
    path: Path
    version: str  # changes whenever the content may have

    def read(self, max_bytes: int) -> bytes:
        try:
            if self.path.stat().st_size > max_bytes:
                raise too_many_bytes(max_bytes)
            return self.path.read_bytes()
        except OSError as error:
            raise PhotoError(Status.UNAVAILABLE, f"cannot be read: {error.strerror}") from error


def resolve(folder: Path, location: str) -> tuple[Path, bool]:
    """Where it leads, and whether that is in `folder`. Strict, or the links after a looping one stay unresolved."""
    path = Path(os.path.realpath(folder / location, strict=True))
    return path, path.is_relative_to(folder)


def locate(
    location: str, folder: Path | None, resolve_parent: Callable[[Path, str], tuple[Path, bool]] = resolve
) -> LocalFile:
    """Find a catalogue cell's file in `folder`, which is already resolved. For many, cache `resolve_parent`."""
    if folder is None:
        raise PhotoError(Status.REFUSED, "not an http or https URL, and this source has no image folder")
    location = location.replace("\\", "/")  # as exports made on Windows separate folders
    parent, name = os.path.split(location)
    try:
        path, inside = resolve_parent(folder, parent)
        status = (path := path / name).lstat()
        if not (inside and stat.S_ISREG(status.st_mode)):  # a link, or a name such as "..", may lead anywhere
            path, inside = resolve(folder, location)
            if not inside:
                raise PhotoError(Status.REFUSED, f"leads outside the image folder, {folder}")
            status = path.stat()
    except (FileNotFoundError, NotADirectoryError) as error:
        raise PhotoError(Status.NOT_FOUND, f"no such file in {folder}") from error
    except PermissionError as error:
        raise PhotoError(Status.UNAVAILABLE, f"cannot be read: {error.strerror}") from error
    except (OSError, ValueError) as error:
        raise PhotoError(Status.REFUSED, "not a usable file name") from error
    if not stat.S_ISREG(status.st_mode):  # reading a pipe or a device might never end
        raise PhotoError(Status.NOT_FOUND, "not a regular file")
    # ctime as well, because copying tools preserve mtime.
    return LocalFile(path, f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}")
