"""Where a step's heavy work runs: in this process, or on the Ray cluster at `ray_address`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, TypeVar

from yarl import URL

from windowshop.models.encoders.weights import Weights
from windowshop.pipelines.cluster.ray_node import Site
from windowshop.pipelines.config.dataset import RELEASE, Dataset
from windowshop.storage.errors import DataError
from windowshop.storage.images.crawl import MakeFetcher
from windowshop.storage.images.fetcher import Answer, Fetcher
from windowshop.storage.images.outcome import Outcome
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore, hash_of

if TYPE_CHECKING:
    from windowshop.pipelines.cluster.ray_cluster import Cluster
    from windowshop.pipelines.cluster.ray_crawlers import Crawlers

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


@contextmanager
def photo_fetcher(data: Dataset) -> Iterator[MakeFetcher]:
    if not data.run.ray_address:
        yield Fetcher
        return
    with _site(data) as site:
        yield partial(_ClusterFetcher, site)


def leave_cluster() -> None:
    """Until this, the workers stay, so that the next step finds their encoders loaded."""
    while _clusters:
        _clusters.popitem()[1].close()


class _ClusterFetcher(Fetcher):
    """Has the nodes fetch and store what is new. The one crawl says when, so its limits hold for the whole cluster."""

    def __init__(self, site: Site, store: ImageStore, settings: CrawlSettings) -> None:
        super().__init__(store, settings)
        self._site, self.files_at_once = site, max(self.files_at_once, settings.concurrency)
        self._crawlers: Crawlers | None = None
        self._failure: DataError | None = None

    async def get(self, url: URL, held: Outcome | None) -> Answer | str:
        from_here = partial(super().get, url, held)
        # Asking after a stored photo is cheap, and is part of every run. It should not need the cluster.
        return await (from_here() if held else self._joined().get(url, from_here))

    async def keep(self, data: bytes) -> Answer:
        return await (super().keep(data) if self.store.has(hash_of(data)) else self._joined().keep(data))

    async def aclose(self) -> None:
        await super().aclose()
        if self._crawlers:
            self._crawlers.dismiss()

    def _joined(self) -> "Crawlers":
        if self._failure:  # one attempt to join is enough
            raise self._failure
        if not self._crawlers:
            try:
                _cluster(self._site)
            except DataError as error:
                self._failure = error
                raise
            from windowshop.pipelines.cluster.ray_crawlers import Crawlers

            self._crawlers = Crawlers(self._site, self.store, self.settings)
        return self._crawlers


@contextmanager
def _site(data: Dataset, weights: Weights | None = None) -> Iterator[Site]:
    data.layout.store.mkdir(exist_ok=True)
    with NamedTemporaryFile(dir=data.layout.store, prefix=".ray-", suffix=".tmp") as marker:
        try:
            yield Site(str(data.run.ray_address), Path(marker.name), RELEASE, weights)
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
