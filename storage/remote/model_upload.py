"""Putting a model into a bucket, in the form that `model_bucket.py` reads."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import fsspec

from windowshop.storage.remote.bucket import explaining
from windowshop.storage.remote.model_bucket import CHECKSUM, MANIFEST, Manifest, StoredFile
from windowshop.storage.store.disk import file_digest


def upload_model(url: str, version: str, files: Iterable[Path]) -> None:
    """Upload what is not there yet, then point at it, and then delete what belonged to other versions."""
    described = {file: StoredFile(checksum=file_digest(file), size=file.stat().st_size) for file in files}
    manifest = Manifest(version=version, files={file.name: stored for file, stored in described.items()})
    content = manifest.model_dump_json(indent=1).encode()
    with explaining(url, writing=True):
        options = {"auto_mkdir": True} if url.startswith("file:") else {}
        system, path = fsspec.url_to_fs(url, skip_instance_cache=True, use_listings_cache=False, **options)
        sizes = {}
        known = None
        with suppress(FileNotFoundError):
            sizes = {one["name"].rpartition("/")[2]: one["size"] for one in system.ls(f"{path}/files", detail=True)}
            known = system.cat_file(f"{path}/{MANIFEST}")
        for file, stored in described.items():
            if sizes.pop(stored.checksum, None) != stored.size:  # an upload that broke off may have left a part
                system.put_file(str(file), f"{path}/files/{stored.checksum}")
        if known != content:
            system.pipe_file(f"{path}/{MANIFEST}", content)
        for name in filter(re.compile(CHECKSUM).fullmatch, sizes):
            system.rm_file(f"{path}/files/{name}")
