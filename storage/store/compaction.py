"""One cache folder, rewritten in few parts and without the rows that nothing needs."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from windowshop.storage.store.disk import read_table
from windowshop.storage.store.embedding_cache import add_part, is_whole, parts

PART_BYTES = 64_000_000  # a part is read whole, so it must not grow with the catalogue


class Compaction:
    """The plan, which changes nothing until `apply`. With `wanted` None, only rows that newer ones replace go."""

    def __init__(self, folder: Path, wanted: Container[str] | None) -> None:
        self.folder = folder
        self.kept = self.dropped = self.dropped_untimed = 0  # rows
        self.dropped_seconds = self.dropped_bytes = 0.0
        self.photos: set[str] = set()  # those that kept rows may stem from or name
        self._rewritten: dict[Path, list[bool]] = {}  # which rows of each stay
        seen: set[str] = set()
        for part in filter(is_whole, parts(folder)):  # a run sets the others aside
            stays = []
            for row in read_table(part, ["key", "seconds", "content_hash"]).to_pylist():
                newest = row["key"] not in seen
                seen.add(row["key"])
                stays.append(newest and (wanted is None or row["key"] in wanted))
                if stays[-1]:
                    self.photos.add(row.get("content_hash") or row["key"])
                elif newest:
                    self.dropped_seconds += row.get("seconds") or 0
                    self.dropped_untimed += row.get("seconds") is None
            self.kept = self.kept + sum(stays)
            self.dropped = self.dropped + stays.count(False)
            self.dropped_bytes += part.stat().st_size * stays.count(False) / max(len(stays), 1)
            if not all(stays) or part.stat().st_size < PART_BYTES:
                self._rewritten[part] = stays

    @property
    def parts_to_rewrite(self) -> int:
        return len(self._rewritten) if self.dropped or len(self._rewritten) > 1 else 0

    def apply(self) -> None:
        """A row is in its new part before its old one goes, so this may be killed at any moment."""
        if not self.parts_to_rewrite:
            return
        group: dict[Path, pa.Table] = {}
        size = 0.0
        for part, stays in self._rewritten.items():
            if not any(stays):
                part.unlink()
                continue
            group[part] = read_table(part).filter(stays)
            if (size := size + part.stat().st_size * sum(stays) / len(stays)) >= PART_BYTES:
                self._merge(group)
                group = {}
                size = 0
        self._merge(group)
        with suppress(OSError):  # unless it is empty
            self.folder.rmdir()

    def _merge(self, group: dict[Path, pa.Table]) -> None:
        if group:
            add_part(self.folder, list(group.values()))
        for part in group:
            part.unlink()
