"""A crawler on each node of the cluster, and the single calls that they are handed."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError

from windowshop.pipelines import ray_calls
from windowshop.pipelines.ray_calls import ATTEMPTS, Node, nodes, pinned_to, result
from windowshop.pipelines.ray_node import Crawler, Site
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore

Result = TypeVar("Result")

NODES_SECONDS = 1  # between looks at which nodes there are


class Crawlers:
    def __init__(self, site: Site, store: ImageStore, settings: CrawlSettings) -> None:
        self._site, self._store, self._settings = site, store, settings
        self._actor: Any = ray.remote(Crawler)
        self._hired: dict[Node, Any] = {}
        self._load: Counter[Node] = Counter()
        self._nodes, self._looked = nodes(), time.monotonic()

    async def call(self, method: Callable[..., Awaitable[Result]], *arguments: object) -> Result:
        """Have the fetcher of the least busy node call `method`. Where that one is lost, another node's does."""
        lost: list[Node] = []
        while True:
            node = self._choose(lost)
            crawler = self._hired[node]
            self._load[node] += 1
            try:
                answer = crawler.run.remote(method, *arguments)
                async with asyncio.timeout(ray_calls.PATIENCE_SECONDS + self._settings.timeout):
                    await asyncio.gather(answer, return_exceptions=True)
                found: Result = result(answer)
                return found
            except TimeoutError:
                raise ray_calls.nothing_free(self._site) from None
            except RayError as error:
                if self._hired.get(node) is crawler:
                    ray.kill(self._hired.pop(node))  # it may only be out of reach
                lost.append(node)
                if len(lost) == ATTEMPTS:
                    raise ray_calls.kept_dying(error) from error
            finally:
                self._load[node] -= 1

    def dismiss(self) -> None:
        while self._hired:
            ray.kill(self._hired.popitem()[1])

    def _choose(self, lost: list[Node]) -> Node:
        if lost or time.monotonic() - self._looked > NODES_SECONDS:
            self._nodes, self._looked = nodes(), time.monotonic()
        if not self._nodes:
            raise ray_calls.no_nodes(self._site)
        node = min(self._nodes, key=lambda node: (lost.count(node), (self._load[node] + 1) / max(node.cpus, 1)))
        if node not in self._hired:
            # It mostly waits, so it reserves no cores, and can start beside an earlier step's workers.
            options = self._actor.options(num_cpus=0, **pinned_to(node))
            self._hired[node] = options.remote(self._site, self._store, self._settings)
        return node
