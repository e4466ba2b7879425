"""Any number of vectors, reduced block by block to a few rows on which scikit-learn finds the same fit.

A PCA and a ridge regression depend only on the vectors' mean and scatter matrix. scikit-learn's `Ridge` cannot learn
in blocks, and its `IncrementalPCA` is either approximate or, with every component kept, many times slower than this.
"""

from collections.abc import Iterator

import numpy as np

from windowshop.models.data.sessions import Flags, Floats

BLOCK_ROWS = 1024


def lengths(values: Floats) -> Floats:
    """A column (rows, 1) to divide the rows by, which is never zero."""
    found: Floats = np.maximum(np.sqrt(np.einsum("ij,ij->i", values, values)), np.finfo(np.float32).tiny)[:, None]
    return found


def unit_length(values: Floats) -> Floats:
    return values / lengths(values)


def unit_blocks(*matrices: Floats, rows: Flags) -> Iterator[Floats]:
    """The `rows` of each matrix, scaled to unit length and laid side by side: blocks of (rows, total width)."""
    chosen = np.flatnonzero(rows)
    for start in range(0, len(chosen), BLOCK_ROWS):
        block = chosen[start : start + BLOCK_ROWS]
        yield np.concatenate([unit_length(matrix[block]) for matrix in matrices], axis=1, dtype=np.float64)


def moments(*matrices: Floats, rows: Flags) -> Floats:
    """The sum of x, above the sum of xᵀx, over `unit_blocks`: (1 + width, width). Those of disjoint rows add up."""
    width = sum(matrix.shape[1] for matrix in matrices)
    sums = np.zeros((1 + width, width))
    for block in unit_blocks(*matrices, rows=rows):
        sums[0] += block.sum(0)
        sums[1:] += block.T @ block
    return sums


def equivalent_rows(sums: Floats, count: int) -> Floats:
    """Rows (2 * width, width) with the mean and the scatter matrix of `count` vectors whose `moments` are `sums`."""
    from scipy.linalg.lapack import dpstrf

    mean = sums[0] / max(count, 1)
    half_scatter = (sums[1:] - np.outer(sums[0], mean)) / 2
    # Cholesky with pivoting, because the scatter matrix of few or repeated vectors is singular.
    factor, pivots, rank, _ = dpstrf(half_scatter.T, tol=count * np.finfo(np.float64).eps, overwrite_a=True)
    factor[rank:] = 0
    offsets = np.triu(factor)[:, np.argsort(pivots)]  # offsetsᵀ offsets = half_scatter
    samples = np.concatenate([offsets, -offsets])
    samples += mean
    return samples
