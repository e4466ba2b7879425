"""Skipping a step whose inputs are as they were. Dagster reruns a step whether or not they changed."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import DamagedError, digest, file_digest, read_json, write_json

Metadata = TypeVar("Metadata", bound=BaseModel)


@dataclass(frozen=True)
class Cached(Generic[Metadata]):
    metadata: Metadata  # what the step reported
    version: str  # a hash of its outputs


@dataclass(frozen=True)
class StepCache(Generic[Metadata]):
    """One step's entry: a JSON file with the hashes of its inputs and of its `outputs`, and its metadata."""

    path: Path
    kind: type[Metadata]
    outputs: Sequence[Path] = ()  # those that the step does not always write too

    def get(self, inputs: object, work: Callable[[], Metadata]) -> Cached[Metadata]:
        """Call `work`, unless the outputs are as it left them for the same `inputs`."""
        key = digest(inputs)
        with suppress(DamagedError, ValidationError):
            entry = read_json(self.path) if self.path.exists() else {}
            intact = entry.pop("checksum", None) == digest(json.dumps(entry))
            if intact and entry["inputs"] == key and entry["version"] == self.version():
                return Cached(self.kind.model_validate(entry["facts"]), entry["version"])
        made = Cached(work(), self.version())
        entry = {"inputs": key, "version": made.version, "facts": made.metadata.model_dump(mode="json")}
        write_json(entry | {"checksum": digest(json.dumps(entry))}, self.path)
        return made

    def metadata(self) -> Metadata:
        """What the step reported when it last ran."""
        try:
            return self.kind.model_validate(read_json(self.path).get("facts"))
        except ValidationError as error:
            raise DataError(f"{self.path} is out of date. Materialise its asset, or use `windowshop run`.") from error

    def forget(self) -> None:
        self.path.unlink(missing_ok=True)

    def version(self) -> str:
        return digest([path.exists() and file_digest(path) for path in self.outputs])
