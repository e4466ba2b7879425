"""Which cache rows a data set uses, and has used. A step says so before it computes, so `gc` spares unfinished work."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from windowshop.storage.store.disk import digest, read_table, write_table

FOLDER = "claims"  # below a data set's


@dataclass(frozen=True)
class Reference:
    path: Path  # STEP/TIME-CACHE-DIGEST.parquet; it holds until the step's next one

    @property
    def since(self) -> float:
        return int(self.path.stem.split("-")[0]) / 1e9

    @property
    def cache(self) -> str:
        """The name of the cache's folder."""
        return self.path.stem.split("-")[1]

    @property
    def keys(self) -> list[str]:
        return list(read_table(self.path)["key"].to_pylist())


class References:
    def __init__(self, dataset_folder: Path) -> None:
        self.folder = dataset_folder / FOLDER
        self._crawling = self.folder / "crawling"

    def add(self, step: str, cache: str, keys: Iterable[str | None]) -> None:
        distinct = sorted({key for key in keys if key})
        content = f"{cache}-{digest(distinct)}"
        if not any(reference.path.stem.endswith(content) for reference in self.of(step)[-1:]):
            table = pa.table({"key": pa.array(distinct, pa.string())})
            write_table(table, self.folder / step / f"{time.time_ns()}-{content}.parquet")

    def of(self, step: str) -> list[Reference]:
        """Oldest first."""
        return [Reference(path) for path in sorted((self.folder / step).glob("*.parquet"))]

    def in_force(self, step: str, moments: Sequence[float]) -> set[Reference]:
        """The latest reference, and the one that held at each moment. The first stands for the time before it."""
        references = self.of(step)
        places = [max(0, sum(reference.since <= moment for reference in references) - 1) for moment in moments]
        return {references[place] for place in (-1, *places) if references}

    @contextmanager
    def crawling(self) -> Iterator[None]:
        """Photos cannot be referenced before they arrive, so a crawl that fails leaves a mark instead."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._crawling.touch()
        yield
        self._crawling.unlink()

    @property
    def crawl_unfinished(self) -> bool:
        return self._crawling.exists()
