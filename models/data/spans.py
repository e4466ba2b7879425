"""The kinds of flat array, and ranges within them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]


def spans(starts: Indices, lengths: Indices) -> tuple[Indices, Indices]:
    """Lay ranges end to end: for each element, the range it belongs to and its value."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(lengths) + lengths)[owners]
