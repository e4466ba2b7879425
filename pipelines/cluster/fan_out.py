"""Where a step's heavy work runs: in this process, or on the Ray cluster at `ray_address`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, TypeVar

from windowshop.models.encoders.weights import Weights
from windowshop.pipelines.cluster.ray_node import Site, code_hash
from windowshop.pipelines.config.dataset import Dataset
from windowshop.storage.errors import DataError

if TYPE_CHECKING:
    from windowshop.pipelines.cluster.ray_cluster import Cluster

Input = TypeVar("Input")

_clusters: dict[tuple[str, Path], "Cluster"] = {}  # at most one, by address and store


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
    with _site(data, weights) as site:
        _cluster(site).workers.run(site, work, inputs, largest_chunk, label)


def leave_cluster() -> None:
    """Until this, the workers stay, so that the next step finds their encoders loaded."""
    while _clusters:
        _clusters.popitem()[1].close()


@contextmanager
def _site(data: Dataset, weights: Weights | None = None) -> Iterator[Site]:
    data.layout.store.mkdir(exist_ok=True)
    with NamedTemporaryFile(dir=data.layout.store, prefix=".ray-", suffix=".tmp") as marker:
        try:
            yield Site(str(data.run.ray_address), Path(marker.name), code_hash(), weights)
        except BaseException:
            leave_cluster()
            raise


def _cluster(site: Site) -> "Cluster":
    if (key := (site.address, site.marker.parent)) not in _clusters:
        if not find_spec("ray"):
            raise DataError(
                "`ray_address` needs Ray. Install Windowshop with its `ray` extra, or remove the key to work on this "
                "machine alone."
            )
        # Read on import. Otherwise a call without a connection starts a cluster, and SIGTERM prints a C++ stack.
        os.environ.update(RAY_ENABLE_AUTO_CONNECT="0", RAY_DISABLE_FAILURE_SIGNAL_HANDLER="1")
        from windowshop.pipelines.cluster.ray_cluster import Cluster

        leave_cluster()
        _clusters[key] = Cluster(site.address)
        _clusters[key].check_nodes(site)
    return _clusters[key]
