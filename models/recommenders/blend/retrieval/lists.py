"""The less popular items of a large catalogue, in FAISS's inverted lists. A query scores only its nearest lists."""

import math
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any, Self

import numpy as np

from windowshop.models.recommenders.blend.kernels import NOTHING, Array
from windowshop.models.recommenders.blend.retrieval.groups import centres_of, sample_for

ITEMS_PER_LIST = 400
PROBED_ITEMS = 16_000  # about so many allowed items are scored for a query
ITEMS_PER_CHUNK = 32_768
LANES = 16  # FAISS uses vector instructions only where the width is a multiple of this


class InvertedLists:
    def __init__(self, stored: Array) -> None:
        self.stored = stored

    @classmethod
    def of(cls, items: Array, vectors_of: Callable[[Array], Array], width: int) -> Self:
        faiss = _faiss()
        count = math.ceil(len(items) / ITEMS_PER_LIST)
        sample = _padded(vectors_of(sample_for(items, count)))
        index = faiss.index_factory(sample.shape[1], f"IVF{count},SQ8", faiss.METRIC_INNER_PRODUCT)
        index.by_residual = False
        index.quantizer.add(np.pad(centres_of(sample[:, :width].copy(), count), [(0, 0), (0, sample.shape[1] - width)]))
        index.train(sample)
        for start in range(0, len(items), ITEMS_PER_CHUNK):
            chunk = items[start : start + ITEMS_PER_CHUNK]
            index.add_with_ids(_padded(vectors_of(chunk)), chunk)
        return cls(faiss.serialize_index(index))

    def search(self, queries: Array, lengths: Array, leading: int, wanted: int, allowed: Array) -> tuple[Array, Array]:
        """As `ItemIndex.search`."""
        first = np.full((len(queries), leading + lengths.max()), NOTHING)
        more = np.full((len(queries), wanted + lengths.max()), NOTHING)
        for row, (query, length) in enumerate(zip(_padded(queries), lengths.tolist(), strict=True)):
            # Twice as many are enough for the usual filter, which passes most items.
            best = self._best(query, 2 * leading + length, None)
            first[row, : leading + length] = best[: leading + length]
            mask = allowed[min(row, len(allowed) - 1)] if allowed.size else None
            if mask is not None:
                best = best[mask[best] & (best != NOTHING)]
            count = wanted + length
            more[row, :count] = best[:count] if len(best) >= count else self._best(query, count, mask)
        return first, more

    def _best(self, query: Array, count: int, allowed: Array | None) -> Array:
        faiss = _faiss()
        options = faiss.SearchParametersIVF()
        share = 1.0
        if allowed is not None:
            bits = np.packbits(allowed, bitorder="little")
            options.sel = selector = faiss.IDSelectorBitmap(bits)  # noqa: F841  (FAISS holds no reference)
            share = max(1, int(np.count_nonzero(allowed))) / len(allowed)
        options.nprobe = math.ceil(max(PROBED_ITEMS, 20 * count) / ITEMS_PER_LIST / share)
        while True:
            best: Array = self._index.search(query[None], count, params=options)[1][0]
            if best[-1] != NOTHING or options.nprobe >= self._index.nlist:
                return best
            options.nprobe *= 4  # the allowed items lie together, and far from the query

    @cached_property
    def _index(self) -> Any:
        """Read in place, so that workers share it."""
        faiss = _faiss()
        reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(self.stored), len(self.stored))
        return faiss.read_index(reader, faiss.IO_FLAG_MMAP_IFC)


def _faiss() -> Any:
    """Only a large catalogue pays for the import."""
    return import_module("faiss")


def _padded(vectors: Array) -> Array:
    padded = np.zeros((len(vectors), LANES * math.ceil(vectors.shape[1] / LANES)), np.float32)
    padded[:, : vectors.shape[1]] = vectors
    return padded
