"""Photos on disk, named by the hash of their original bytes."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from windowshop.storage.images.decode import normalise
from windowshop.storage.store.disk import DamagedError, replacing, set_aside


def hash_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@dataclass(frozen=True)
class ImageStore:
    """Holds a small, upright RGB JPEG of each photo. Safe to share between threads and processes."""

    folder: Path

    def put(self, data: bytes) -> str:
        """Return the content hash. Bytes that are not a whole image raise `PhotoError`, a `DataError`."""
        return self.add(data)[0]

    def add(self, data: bytes) -> tuple[str, bool]:
        """As `put`, and whether the photo is new to the store."""
        content_hash = hash_of(data)
        if new := not self.has(content_hash):
            jpeg = normalise(data)
            # Photos are many, and `open` finds one that a power cut has emptied.
            with replacing(self.path(content_hash), durable=False) as temporary:
                temporary.write_bytes(jpeg)
        return content_hash, new

    def open(self, content_hash: str) -> Image.Image:
        """A photo that no longer decodes is set aside, so that the step which stored it makes it again."""
        path = self.path(content_hash)
        try:
            with Image.open(path, formats=["JPEG"]) as image:
                return image.convert("RGB")
        except (OSError, Image.DecompressionBombError) as error:
            if path.exists():
                if getattr(error, "errno", None):  # the system's refusal, which says nothing of the file
                    raise
                set_aside(path)
            raise DamagedError(f"The stored photo {path} is missing or damaged; run again to restore it.") from error

    def set_aside_damaged(self, hashes: Iterable[str]) -> None:
        for content_hash in hashes:
            with suppress(DamagedError):
                self.open(content_hash)

    def path(self, content_hash: str) -> Path:
        return self.folder / content_hash[:2] / f"{content_hash}.jpg"

    def has(self, content_hash: str) -> bool:
        return self.path(content_hash).is_file()
