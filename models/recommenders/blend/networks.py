"""The formulas of the two networks. Training runs them on torch's tensors, and all scoring on NumPy's arrays."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from windowshop.models.recommenders.blend.kernels import Array, kernel

Values = Any  # a tensor or an array
Weights = Mapping[str, Values]


class Functions(NamedTuple):
    """What the two libraries spell differently."""

    take: Callable[[Values, Values], Values]  # rows of a matrix
    concatenate: Callable[[tuple[Values, ...], int], Values]
    normalise: Callable[[Values], Values]  # each row
    gelu: Callable[[Values], Values]
    relu: Callable[[Values], Values]  # in place


def attend(f: Functions, weights: Weights, batch: Any, embeddings: Values) -> tuple[Values, Values]:
    """From the embeddings of a batch's entries, (entries, D), each session's pooled one and its last: (B, D) each.

    It is additive attention, with the last item and the session's mean as the query.
    """
    last = f.take(embeddings, batch.last)
    keys = embeddings @ weights["key.weight"].T + weights["key.bias"]
    queries = batch.spread(f.concatenate((last, batch.mean(embeddings)), 1) @ weights["query.weight"].T)
    hidden = f.gelu(3 * (keys + queries) + f.take(weights["ages.weight"], batch.ages))
    attention = batch.softmax(hidden @ weights["attention.1.weight"][0])  # (entries,)
    return batch.sum(attention[:, None] * embeddings), last


def session_embedding(f: Functions, weights: Weights, pooled: Values, last: Values, has_content: bool) -> Values:
    """A unit vector that leads from what was seen to what comes next. All are (n, D)."""
    # With content, a strong projection would lead away from the session's similar items, and lose the cold ones.
    strength = 0.2 if has_content else 1
    return f.normalise(pooled + strength * (f.concatenate((pooled, last), 1) @ weights["projection.weight"].T))


class RankerLayers(NamedTuple):
    input: Values  # (F, width)
    input_bias: Values
    hidden: Values  # (width, width / 2)
    hidden_bias: Values
    output: Values

    @classmethod
    def of(cls, weights: Weights) -> "RankerLayers":
        """Folding the standardisation into the first layer is cheaper than applying it to the features."""
        first = weights["input.weight"] / weights["std"]
        bias = weights["input.bias"] - first @ weights["mean"]
        return cls(first.T, bias, weights["hidden.weight"].T, weights["hidden.bias"], weights["output.weight"][0])

    def for_scoring(self) -> "RankerLayers":
        """Arrays in the order in which BLAS multiplies few rows fastest."""
        return RankerLayers(*map(np.ascontiguousarray, self))

    def corrections(self, f: Functions, features: Values, dropout_mask: Values = None) -> Values:
        """(B, C, F) to what is added to each candidate's score, (B, C)."""
        activations = features @ self.input
        activations += self.input_bias
        activations = f.relu(activations)
        hidden = (activations if dropout_mask is None else activations * dropout_mask) @ self.hidden
        hidden += self.hidden_bias
        return f.relu(hidden) @ self.output


@kernel
def _gelu(values: Array) -> Array:
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            values[row, column] *= 0.5 + 0.5 * math.erf(values[row, column] * np.float32(0.5**0.5))
    return values


NUMPY = Functions(
    take=lambda matrix, rows: matrix.take(rows, 0),
    concatenate=np.concatenate,
    normalise=lambda rows: rows / np.sqrt(np.vecdot(rows, rows) + 1e-24)[:, None],
    gelu=_gelu,
    relu=lambda values: np.maximum(values, np.float32(0), out=values),
)
