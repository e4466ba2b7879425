"""A data set's published model in a bucket: `files/CHECKSUM` for each file, and `current.json`, which names them.

No object but `current.json` ever changes, so a reader finds one whole version or a missing file, and never a mixture.
It is read with Arrow's drivers, which a server has already. fsspec's write it, since some providers of S3
refuse Arrow's uploads.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from windowshop.storage.errors import DataError

MANIFEST = "current.json"
CHECKSUM = "[0-9a-f]{32}"

_URL = re.compile(r"s3://[\w.-]+(/[\w.=-]+)*/?|file://(/[^/?#%]+)+/?")
_MANIFEST_BYTES = 1 << 16
_BLOCK_BYTES = 8 << 20
_CAUSES = {
    "ACCESS_DENIED|ACCESS_KEY|SIGNATURE|status 40[013]": "Access was refused. Check the credentials and their rights.",
    "NO_SUCH_BUCKET|Bucket .* not found": "There is no such bucket.",
    "NETWORK_CONNECTION": "It cannot be reached. Check the network and AWS_ENDPOINT_URL.",
}


def bucket_url(url: object) -> str:
    if not (isinstance(url, str) and _URL.fullmatch(url)):
        raise ValueError("Write s3://BUCKET/FOLDER or file:///FOLDER, without credentials or query")
    return url.rstrip("/")


class StoredFile(BaseModel):
    checksum: str = Field(pattern=f"^{CHECKSUM}$")
    size: int = Field(ge=0)


class Manifest(BaseModel):
    windowshop_format: Literal[1] = 1
    version: Annotated[str, Field(pattern=r"^\w[\w-]{0,99}$")]  # the name of the model's folder
    files: dict[str, StoredFile]


class ModelBucket:
    def __init__(self, url: str) -> None:
        self.url = url

    def manifest(self) -> Manifest:
        missing = "has no model. The address is the config's `publish_to`, and then the data set's name."
        with self._explaining(missing), self._system.open_input_stream(MANIFEST) as source:
            content = source.read(_MANIFEST_BYTES)
        try:
            return Manifest.model_validate_json(content)
        except ValidationError:
            raise DataError(f"{self.url}/{MANIFEST} is damaged, or was written by a newer Windowshop.") from None

    def download(self, stored: StoredFile, path: Path) -> None:
        """The file appears only if it is the one that the manifest describes."""
        from windowshop.storage.store.disk import file_digest, replacing

        name = f"files/{stored.checksum}"
        with replacing(path) as temporary:
            with temporary.open("wb") as target:
                for block in self._blocks(name, stored.size):
                    target.write(block)
            if file_digest(temporary) != stored.checksum:
                raise DataError(f"{self.url}/{name} does not match its checksum. Delete it, and use `windowshop run`.")

    @cached_property
    def _system(self) -> Any:
        from pyarrow.fs import FileSystem, SubTreeFileSystem

        system, path = FileSystem.from_uri(self.url.replace(" ", "%20"))
        return SubTreeFileSystem(path, system)

    def _blocks(self, name: str, size: int) -> Iterator[bytes]:
        missing = "lacks a file of its model. The next `windowshop run` uploads it."
        with self._explaining(missing), self._system.open_input_stream(name) as source:
            while size and (block := source.read(min(_BLOCK_BYTES, size))):
                size -= len(block)
                yield block

    @contextmanager
    def _explaining(self, missing: str) -> Iterator[None]:
        """A driver's own words are never shown, since they may hold a key."""
        try:
            yield
        except FileNotFoundError:
            raise DataError(f"{self.url} {missing}") from None
        except (OSError, ValueError, NotImplementedError) as error:
            causes = (cause for words, cause in _CAUSES.items() if re.search(words, str(error)))
            number = getattr(error, "errno", None)
            other = f"{os.strerror(number)}." if number else "A request failed. Check the network and the credentials."
            raise DataError(f"{self.url}: {next(causes, other)}") from None
