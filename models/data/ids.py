"""Looking up an item by its ID."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from windowshop.models.data.spans import Indices

_IDS_PER_BLOCK = 16_384  # are Python objects at a time, while the table is made


class Rows(Mapping[str, int]):
    """The row of each ID; of equal IDs, the first. A hash table in flat arrays, with no object for an ID."""

    def __init__(self, ids: pa.Array, rows: Indices) -> None:
        self._array = ids
        self._mask = (1 << len(ids).bit_length()) - 1
        buckets = np.fromiter(map(hash, self._ids()), np.int64, len(ids)) & self._mask
        order = np.sort(buckets << 32 | np.arange(len(ids))) & 0xFFFFFFFF
        starts = np.concatenate([[0], np.bincount(buckets, minlength=self._mask + 1).cumsum()])
        _, offsets, text = ids.buffers()
        # A memoryview gives Python's own numbers, several times faster than NumPy gives its own.
        self._starts = starts.astype(np.int32).data
        self._order = order.astype(np.int32).data
        self._rows = rows.data
        self._offsets = np.frombuffer(offsets, np.int32)[ids.offset :].data
        self._text = memoryview(text)

    def find(self, ids: Iterable[str]) -> list[int]:
        """With -1 for an unknown ID."""
        found = []
        for item in ids:
            row = -1
            bucket = hash(item) & self._mask
            for at in self._order[self._starts[bucket] : self._starts[bucket + 1]]:
                if str(self._text[self._offsets[at] : self._offsets[at + 1]], "utf-8") == item:
                    row = self._rows[at]
                    break
            found.append(row)
        return found

    def __getitem__(self, item: str) -> int:
        if (row := self.find([item])[0]) < 0:
            raise KeyError(item)
        return row

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(self._ids()))

    def __len__(self) -> int:
        return len(self._array.unique())

    def _ids(self) -> Iterator[str]:
        for start in range(0, len(self._array), _IDS_PER_BLOCK):
            yield from self._array[start : start + _IDS_PER_BLOCK].to_pylist()
