"""What a step declares: the steps before it, its inputs and the version of its code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, Literal

from windowshop.pipelines.config.dataset import Dataset
from windowshop.storage.store.disk import digest, file_digest
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.step_cache import Cached, Metadata, StepCache

InputKind = Literal["files", "photos", "forgotten", "config", "code", "pca"]
Fingerprint = dict[InputKind, str]


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str  # of its asset too
    code_version: int = 1  # raise it when the code gives another result for the same inputs
    after: tuple[str, ...] = ()
    # What it depends on outside the pipeline. A sensor calls these often, so they neither read nor fetch a source.
    inputs: Mapping[InputKind, Callable[[Dataset], object]] = field(default_factory=dict)

    @property
    def recipe(self) -> tuple[int, ...]:
        """For the key of what outlasts the step's outputs, such as cached vectors. Stored keys lack version 1."""
        return () if self.code_version == 1 else (self.code_version,)

    def fingerprint(self, data: Dataset) -> Fingerprint:
        """A hash for each kind of input. The step is stale once one of them has changed."""
        hashes = {kind: digest(read(data)) for kind, read in self.inputs.items()}
        return hashes | {"code": digest(self.code_version, hashes.get("code"))}


@dataclass(frozen=True, kw_only=True)
class CachedStep(Step, Generic[Metadata]):
    """A step that is skipped while its fingerprint, the files that it reads and its outputs are as they were."""

    reports: type[Metadata]
    reads: tuple[str, ...] = ()  # tables of earlier steps
    writes: tuple[str, ...]  # tables; a name with a suffix is another file in the data set's folder

    def run(self, data: Dataset, work: Callable[[], Metadata], *, given: object = None) -> Cached[Metadata]:
        """`given` is whatever else `work` depends on, such as one column of a table."""
        tables = [file_digest(data.layout.table(name)) for name in self.reads]
        return self._cache(data.layout).get((self.fingerprint(data), tables, given), work)

    def metadata(self, layout: Layout) -> Metadata:
        return self._cache(layout).metadata()

    def version(self, layout: Layout) -> str:
        """A hash of all its outputs."""
        return self._cache(layout).version()

    def _cache(self, layout: Layout) -> StepCache[Metadata]:
        outputs = [layout.folder / name if "." in name else layout.table(name) for name in self.writes]
        return StepCache(layout.metadata(self.name), self.reports, outputs)
