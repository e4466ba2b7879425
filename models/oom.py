"""Batches that shrink when the GPU's memory runs out."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from windowshop.models.errors import ModelError

Result = TypeVar("Result")


def largest_fitting(what: str, compute: Callable[[int], Result], size: int, smallest: int = 1) -> tuple[int, Result]:
    """The first of `size`, its half and so on for which `compute` has the memory, and what it returned."""
    while True:
        try:
            return size, compute(size)
        except RuntimeError as error:
            import torch  # not at the top, since the counting models run without it

            if not isinstance(error, torch.OutOfMemoryError):
                raise
            if size <= smallest:
                raise ModelError(
                    f"{what} ran out of GPU memory on a batch of {size}. Stop other programs on the GPU, choose a "
                    'smaller model, or hide the GPU with CUDA_VISIBLE_DEVICES="". Finished steps and cached vectors '
                    "are kept."
                ) from error
        size = max(size // 2, smallest)  # out here, where the error no longer holds the failed attempt's tensors


class Passes:
    """Splits inputs into forward passes, and halves a pass that runs out of memory. `what` names it in the error."""

    def __init__(self, what: str, budget: int) -> None:
        """`budget` is what one pass may hold: inputs, or their tokens. Once lowered, it stays so."""
        self.what = what
        self.budget = budget

    def over(
        self, count: int, compute: Callable[[slice], Result], cost: Callable[[int], int] = lambda _: 1
    ) -> Iterator[Result]:
        """`compute`'s results for consecutive slices of `count` inputs. Each in a slice costs as much as its first."""

        def from_start(size: int) -> Result:
            return compute(slice(start, start + size))

        start = 0
        while start < count:
            wanted = min(count - start, max(1, self.budget // cost(start)))
            size, result = largest_fitting(self.what, from_start, wanted)
            if size < wanted:
                self.budget = size * cost(start)
            yield result
            start += size
