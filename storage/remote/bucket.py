"""The objects that a URL in `path` names, on any of fsspec's file systems."""

import errno
import glob
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import fsspec
from fsspec.utils import glob_translate

from windowshop.storage.errors import DataError
from windowshop.storage.remote.files import Listing, RemoteFile
from windowshop.storage.store.disk import digest
from windowshop.storage.tables.settings import PARTITIONS, is_table_name

Details = dict[str, Any]  # of one object, as fsspec gives them

_BLOCK_BYTES = 8 << 20
_DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ENAMETOOLONG  # of the copy, and no fault of the bucket
# What file systems call the mark of a change. Checksums come first: they stay when the same bytes are uploaded again.
_VERSION_KEYS = "ETag", "md5Hash", "etag", "LastModified", "Last-Modified", "last_modified", "mtime", "modify"
_S3_KEYS = "For S3, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."


def list_objects(url: str) -> Listing:
    with explaining(url):
        system, path = fsspec.url_to_fs(url, skip_instance_cache=True, use_listings_cache=False)
        found = _matching(system, path.rstrip("/"))
    if not found:
        raise DataError(f"No file matches {url}. Correct the bucket's name or the rest of `path`.")
    return {
        name: RemoteFile(_version(url, details), partial(_download, url, system, details))
        for name, details in sorted(found.items())
    }


def _matching(system: fsspec.AbstractFileSystem, path: str) -> dict[str, Details]:
    """One object, those in a folder, or a glob's matches. fsspec's own `glob` skips a folder that it fails to list."""
    folder = "/".join(takewhile(lambda part: not glob.has_magic(part), path.split("/")))
    patterns: tuple[str, ...] = (path[len(folder) + 1 :],)
    with suppress(FileNotFoundError):
        if (details := system.info(path))["type"] == "file":
            return {path.rpartition("/")[2].partition("?")[0].lstrip(".~_") or "file": details}
        folder = path
        patterns = "*", PARTITIONS

    entries = system.ls(folder, detail=True)
    subfolders = [entry["name"].rstrip("/").rpartition("/")[2] for entry in entries if entry["type"] == "directory"]
    starts = [pattern.partition("/")[0] for pattern in patterns if "/" in pattern or "**" in pattern]
    if any(fnmatchcase(name, start) for name in subfolders for start in starts):
        entries = system.find(folder, detail=True).values()
    wanted = re.compile("|".join(map(glob_translate, patterns)))
    files = {entry["name"].removeprefix(f"{folder}/"): entry for entry in entries if entry["type"] == "file"}
    return {name: details for name, details in files.items() if wanted.match(name) and is_table_path(name)}


def is_table_path(name: str) -> bool:
    """Hidden folders are left out, as in a local glob. So no key, such as `../x` or `/x`, leads out of the copy."""
    parts = name.split("/")
    return is_table_name(parts[-1]) and all(part and not part.startswith(".") for part in parts)


def _version(url: str, details: Details) -> str:
    if not (marks := [details[key] for key in _VERSION_KEYS if details.get(key)]):
        raise DataError(f"{url} does not say when it has changed. Download it yourself, and give that file as `path`.")
    return digest(details["size"], marks[0])


def _download(url: str, system: fsspec.AbstractFileSystem, details: Details, target: Path) -> None:
    with explaining(url), system.open(details["name"], block_size=_BLOCK_BYTES) as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy, _BLOCK_BYTES)
    if details["size"] not in (None, target.stat().st_size):
        raise DataError(f"A file of {url} was cut short, or changed while it was read. Run again.")


@contextmanager
def explaining(url: str, *, writing: bool = False) -> Iterator[None]:
    """A driver's own words are never shown, since they may hold a key or a signed URL."""
    try:
        yield
    except Exception as error:  # each file system has classes of its own
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            raise
        cause = _cause(url.partition(":")[0], error, writing)
        raise DataError(f"{url} cannot be {'written' if writing else 'read'}: {cause}") from None


def _cause(protocol: str, error: Exception, writing: bool) -> str:
    key, rights = (
        ("publish_to", "listing, reading, writing and deleting") if writing else ("path", "listing and reading")
    )
    kind = type(error).__name__
    is_s3 = protocol in ("s3", "s3a")
    keys = _S3_KEYS if is_s3 else "Give the driver its credentials in the environment."
    if protocol not in fsspec.available_protocols():
        return f"fsspec knows no {protocol}://. Correct `path`; the usual ones are s3://, gs:// and az://."
    if isinstance(error, ImportError):
        advice = "Install it with: pip install s3fs" if is_s3 else f"{str(error).rstrip('.')}."
        return f"its driver is missing. {advice}"
    if isinstance(error, FileNotFoundError):
        return f"there is no such bucket, folder or file. Correct `{key}`."
    if isinstance(error, PermissionError):
        return f"access was refused. The credentials must be right, and allow {rights}. {keys}"
    if "Credential" in kind or "Profile" in kind:
        return f"no credentials were found. {keys}"
    address = "AWS_ENDPOINT_URL and the credentials" if is_s3 else "the credentials"
    return f"the request failed ({kind}). Check the network, {address}, and run again."
