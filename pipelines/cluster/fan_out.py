"""Where a step's heavy work runs: in this process, or on the Ray cluster at `ray_address`."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, TypeVar

from windowshop.models.encoders.weights import Weights
from windowshop.pipelines.cluster.ray_node import check_node, code_hash
from windowshop.pipelines.config.dataset import Dataset
from windowshop.storage.errors import DataError

if TYPE_CHECKING:
    from windowshop.pipelines.cluster.ray_cluster import Cluster

Input = TypeVar("Input")

# Ray reads them on import.
_RAY_VARIABLES = {
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a call without a connection starts a cluster
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # or SIGTERM prints a C++ stack
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` it uploads the working folder, with the shop's exports
}

_joined: dict[str, "Cluster"] = {}  # at most one, by address


def spread(
    data: Dataset,
    work: Callable[[Sequence[Input]], None],
    inputs: Sequence[Input],
    weights: Weights,
    largest_chunk: int,
    label: str,
) -> None:
    """Call `work`, which stores what it computes, on all inputs here, or chunk by chunk on the cluster's workers."""
    if not data.run.ray_address:
        work(inputs)
        return
    data.layout.store.mkdir(exist_ok=True)
    with NamedTemporaryFile(dir=data.layout.store, prefix=".ray-", suffix=".tmp") as marker:
        check = partial(check_node, code_hash(), Path(marker.name), weights)
        try:
            _join(data.run.ray_address).run(check, work, inputs, largest_chunk, label)
        except BaseException:
            leave_cluster()
            raise


def leave_cluster() -> None:
    """Until this, the workers stay, so that the next step finds their encoders loaded."""
    while _joined:
        _joined.popitem()[1].leave()


def _join(address: str) -> "Cluster":
    if address not in _joined:
        if not find_spec("ray"):
            raise DataError(
                "`ray_address` needs Ray. Install Windowshop with its `ray` extra, or remove the key to work on this "
                "machine alone."
            )
        os.environ.update(_RAY_VARIABLES)
        from windowshop.pipelines.cluster.ray_cluster import Cluster

        leave_cluster()
        _joined[address] = Cluster(address)
    return _joined[address]
