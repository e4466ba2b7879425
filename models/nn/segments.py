"""Sums and softmaxes within groups of rows, such as a session's entries or the edges that lead to one node."""

from torch import Tensor


def sum_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """(rows, ...) to (count, ...). `groups` has each row's group."""
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, groups, values)


def softmax_by(groups: Tensor, logits: Tensor, count: int) -> Tensor:
    """Softmax within each of `count` groups, of (rows,) or of each column of (rows, columns)."""
    places = groups if logits.dim() == 1 else groups[:, None].expand_as(logits)
    peaks = logits.new_zeros(count, *logits.shape[1:])
    peaks.scatter_reduce_(0, places, logits.detach(), "amax", include_self=False)
    weights = (logits - peaks.index_select(0, groups)).exp()
    return weights / sum_by(groups, weights, count).index_select(0, groups)
