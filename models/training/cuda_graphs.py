"""Replaying a training step on a GPU. Launching its hundreds of small kernels takes longer than running them."""

from collections import Counter
from collections.abc import Callable
from functools import cache

import torch

from windowshop.models.training.batches import Packed

EAGER_RUNS = 2  # of a size before it is captured: a rare one is not worth it, and libraries set themselves up


class CudaGraphs:
    """A CUDA graph for each size of step.

    It keeps no reference to the step function. In a reference cycle with its trainer it could be garbage-collected
    while another graph is being captured, which fails.
    """

    def __init__(self) -> None:
        self.runs: Counter[tuple[int, ...]] = Counter()
        self.graphs: dict[tuple[int, ...], tuple[torch.cuda.CUDAGraph, Packed]] = {}
        torch.cuda.empty_cache()  # earlier graphs' memory, which cannot be taken back while a new one records
        self.memory = torch.cuda.graph_pool_handle()  # shared, since nothing in it outlives a step
        self.stream = _recording_stream()

    def run(self, step: Callable[[Packed], None], packed: Packed) -> None:
        self.runs[packed.sizes] += 1
        if self.runs[packed.sizes] <= EAGER_RUNS:
            step(packed)
            return
        if packed.sizes not in self.graphs:
            graph = torch.cuda.CUDAGraph()
            inputs = Packed(packed.numbers.clone(), packed.sizes)
            # Not torch.cuda.graph, which collects garbage and empties the allocator's cache each time.
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                graph.capture_begin(self.memory)
                try:
                    step(inputs)
                finally:
                    graph.capture_end()
            torch.cuda.current_stream().wait_stream(self.stream)
            self.graphs[packed.sizes] = graph, inputs
        graph, inputs = self.graphs[packed.sizes]
        inputs.numbers.copy_(packed.numbers)
        graph.replay()


@cache
def _recording_stream() -> torch.cuda.Stream:
    """One for the process: cuBLAS keeps a workspace for each stream, which would pin each trainer's memory."""
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]
