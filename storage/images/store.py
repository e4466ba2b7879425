"""Photos on disk, named by the hash of their original bytes."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from windowshop.storage.disk import replacing
from windowshop.storage.errors import DataError
from windowshop.storage.images.decode import normalise


@dataclass(frozen=True)
class ImageStore:
    """Holds a small, upright RGB JPEG of each photo. Safe to share between threads and processes."""

    folder: Path

    def put(self, data: bytes) -> str:
        """Return the content hash. Bytes that are not a whole image raise `PhotoError`, a `DataError`."""
        content_hash = hashlib.sha256(data).hexdigest()[:32]
        if not self.has(content_hash):
            jpeg = normalise(data)
            with replacing(self.path(content_hash)) as temporary:
                temporary.write_bytes(jpeg)
        return content_hash

    def open(self, content_hash: str) -> Image.Image:
        path = self.path(content_hash)
        try:
            with Image.open(path, formats=["JPEG"]) as image:
                return image.convert("RGB")
        except OSError as error:
            raise DataError(
                f"The stored photo {path} is missing or damaged. Delete it if it is there, and run again to restore it."
            ) from error

    def path(self, content_hash: str) -> Path:
        return self.folder / content_hash[:2] / f"{content_hash}.jpg"

    def has(self, content_hash: str) -> bool:
        return self.path(content_hash).is_file()
