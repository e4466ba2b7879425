"""Files of known names, found in a folder or taken out of a zip, tar or 7z archive."""

import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import TypeVar

from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import digest
from windowshop.storage.tables.limits import check_decompressed_size

Member = TypeVar("Member")

_SEVEN_ZIP_MAGIC = b"7z\xbc\xaf\x27\x1c"
# zipfile raises RuntimeError for a password, and its subclass NotImplementedError for an unknown compression.
_DAMAGE = (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def find_files(path: Path, names: Sequence[str], cache: Path) -> dict[str, Path]:
    """Those of `names` that `path` holds. A plain file is taken for the first, with the others beside it."""
    if path.is_dir():
        return _in_folder(path, names, ("", "*/"))
    unpack = _unpacker(path)
    if unpack is None:
        return _in_folder(path.parent, names[1:], ("",)) | {names[0]: path}
    stat = path.stat()
    folder = cache / digest(path.resolve(), stat.st_size, stat.st_mtime_ns, names)
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=cache) as temporary:
            unpacked = Path(temporary, "files")
            unpacked.mkdir()
            try:
                unpack(path, names, unpacked)
            except _DAMAGE as error:
                raise _unreadable(path, error) from error
            if not folder.exists():  # another process may have been quicker
                unpacked.rename(folder)
    return _in_folder(folder, names, ("",))


def _in_folder(folder: Path, names: Sequence[str], depths: Sequence[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name in names:
        for pattern in (f"{depth}{name}{ending}" for depth in depths for ending in ("", ".gz")):
            for match in sorted(filter(Path.is_file, folder.glob(pattern))):
                found.setdefault(name, match)
    return found


def _unpacker(path: Path) -> Callable[[Path, Sequence[str], Path], None] | None:
    with path.open("rb") as file:
        magic = file.read(len(_SEVEN_ZIP_MAGIC))
    if magic == _SEVEN_ZIP_MAGIC:
        return _unpack_seven_zip
    if magic.startswith(b"PK\x03\x04"):
        return _unpack_zip
    try:
        return _unpack_tar if tarfile.is_tarfile(path) else None
    except _DAMAGE as error:
        raise _unreadable(path, error) from error


def _choose(path: Path, members: Iterable[tuple[str, int, Member]], names: Sequence[str]) -> dict[str, Member]:
    """For each name, the least nested member. Its path in the archive is never used as a path on disk."""
    chosen: dict[str, tuple[int, Member]] = {}
    total = 0
    for inner, size, member in members:
        check_decompressed_size(path, total := total + size)
        *folders, name = PurePosixPath(inner.replace("\\", "/")).parts or [""]
        if name in names and (name not in chosen or len(folders) < chosen[name][0]):
            chosen[name] = len(folders), member
    return {name: member for name, (_, member) in chosen.items()}


def _unpack_zip(path: Path, names: Sequence[str], folder: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        members = ((info.filename, info.file_size, info) for info in archive.infolist() if not info.is_dir())
        for name, info in _choose(path, members, names).items():
            with archive.open(info) as content, (folder / name).open("wb") as file:
                shutil.copyfileobj(content, file)


def _unpack_tar(path: Path, names: Sequence[str], folder: Path) -> None:
    with tarfile.open(path) as archive:
        members = ((info.name, info.size, info) for info in archive if info.isfile())
        for name, info in _choose(path, members, names).items():
            content = archive.extractfile(info)
            assert content is not None  # it is a regular file
            with content, (folder / name).open("wb") as file:
                shutil.copyfileobj(content, file)


def _unpack_seven_zip(path: Path, names: Sequence[str], folder: Path) -> None:
    import py7zr  # slow to import, and only Yoochoose's original archive needs it

    # py7zr writes members under their own paths, and refuses those that lead out of this folder.
    nested = folder.with_name("nested")
    try:
        with py7zr.SevenZipFile(path) as archive:
            members = ((info.filename, info.uncompressed, info.filename) for info in archive.list() if info.is_file)
            chosen = _choose(path, members, names)
            archive.extract(nested, targets=list(chosen.values()))
    except (py7zr.exceptions.ArchiveError, py7zr.exceptions.PasswordRequired) as error:
        raise _unreadable(path, error) from error
    for name, inner in chosen.items():
        (nested / inner).rename(folder / name)


def _unreadable(path: Path, error: Exception) -> DataError:
    return DataError(
        f"{path} cannot be unpacked ({error}). Download it again, or unpack it yourself and set `path` to the folder."
    )
