"""A crawler on each node of the cluster, and the single calls that they are handed."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError
from yarl import URL

from windowshop.pipelines.cluster import ray_calls
from windowshop.pipelines.cluster.ray_calls import ATTEMPTS, Node, nodes, pinned_to, result
from windowshop.pipelines.cluster.ray_node import Crawler, Site
from windowshop.storage.images.fetcher import Answer, Fetcher
from windowshop.storage.images.outcome import Status
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore

Result = TypeVar("Result")

NODES_SECONDS = 1  # between looks at which nodes there are
MISSES = 3  # photos in a row that a node could not get and this machine could. It is then asked no more.


class Crawlers:
    def __init__(self, site: Site, store: ImageStore, settings: CrawlSettings) -> None:
        self._site, self._store, self._settings = site, store, settings
        self._actor: Any = ray.remote(Crawler)
        self._hired: dict[Node, Any] = {}
        self._load: Counter[Node] = Counter()
        self._misses: Counter[Node] = Counter()
        self._nodes, self._looked = nodes(), time.monotonic()

    async def get(self, url: URL, from_here: Callable[[], Awaitable[Answer | str]]) -> Answer | str:
        """A node may be shut out where this machine is not, so this machine has the last word on such a failure."""
        if self._nodes and all(self._misses[node] >= MISSES for node in self._nodes):
            return await from_here()
        node, answer = await self._call(Fetcher.get, url, None)
        if not _shut_out(answer):
            self._misses[node] = 0
        elif not _shut_out(answer := await from_here()):
            self._misses[node] += 1
        return answer

    async def keep(self, data: bytes) -> Answer:
        return (await self._call(Fetcher.keep, data))[1]

    def dismiss(self) -> None:
        while self._hired:
            ray.kill(self._hired.popitem()[1])

    async def _call(self, method: Callable[..., Awaitable[Result]], *arguments: object) -> tuple[Node, Result]:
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
                return node, result(answer)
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

    def _choose(self, lost: list[Node]) -> Node:
        if lost or time.monotonic() - self._looked > NODES_SECONDS:
            self._nodes, self._looked = nodes(), time.monotonic()
        if not self._nodes:
            raise ray_calls.no_nodes(self._site)

        def cost(node: Node) -> tuple[int, bool, float]:
            return lost.count(node), self._misses[node] >= MISSES, (self._load[node] + 1) / max(node.cpus, 1)

        node = min(self._nodes, key=cost)
        if node not in self._hired:
            # It mostly waits, so it reserves no cores, and can start beside an earlier step's workers.
            options = self._actor.options(num_cpus=0, **pinned_to(node))
            self._hired[node] = options.remote(self._site, self._store, self._settings)
        return node


def _shut_out(answer: Answer | str) -> bool:
    return isinstance(answer, Answer) and (
        not answer.reached or answer.outcome.status in (Status.DENIED, Status.REFUSED)
    )
