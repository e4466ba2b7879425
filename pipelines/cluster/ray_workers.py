"""The cluster's lasting workers, and the chunks that they are handed."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError
from tqdm import tqdm

from windowshop.pipelines.cluster import ray_calls
from windowshop.pipelines.cluster.ray_calls import ATTEMPTS, Node, nodes, pinned_to, result
from windowshop.pipelines.cluster.ray_node import Site, Worker
from windowshop.storage.store.disk import DamagedError

CHUNKS_PER_WORKER = 4  # at least, so that a slow worker holds up little at the end


class Place(NamedTuple):
    node: Node
    number: int
    cpus: int
    gpus: int


def places(found: Sequence[Node]) -> list[Place]:
    """A worker for each GPU. Without any, one for each node, which uses all its cores as a local run does."""
    on_gpus = [Place(node, number, node.cpus // node.gpus, 1) for node in found for number in range(node.gpus)]
    return on_gpus or [Place(node, 0, node.cpus, 0) for node in found]


class Workers:
    """Ray's own restarts would leave a chunk waiting for a lost node, so only a worker that has answered gets one."""

    def __init__(self) -> None:
        self._actor: Any = ray.remote(Worker)
        self._hired: dict[Place, Any] = {}

    def run(self, site: Site, work: Callable[[Any], None], inputs: Sequence[Any], largest: int, label: str) -> None:
        """Each worker holds one chunk at a time, and nothing comes back but word that it is stored."""
        size = min(largest, math.ceil(len(inputs) / (CHUNKS_PER_WORKER * len(places(nodes())) or 1)))
        waiting = deque(slice(start, start + size) for start in range(0, len(inputs), size))
        asked: dict[Any, tuple[Place, slice | None]] = {}  # by the awaited answer; no chunk asks "are you there?"
        idle: list[Place] = []
        deaths: Counter[int] = Counter()
        left, last_busy = len(inputs), time.monotonic()
        with tqdm(desc=label, total=left, disable=None) as progress:
            while left:
                for place in set(places(nodes())) - {*idle, *(place for place, _ in asked.values())}:
                    asked[self._ask(place, site)] = place, None
                while waiting and idle:
                    place, given = idle.pop(), waiting.popleft()
                    asked[self._ask(place, site, work, inputs[given])] = place, given
                busy = [answer for answer, (_, chunk) in asked.items() if chunk]
                if not asked:  # every node is gone, and others may yet join
                    time.sleep(1)
                answers, _ = ray.wait(list(asked), timeout=1)
                if busy:
                    last_busy = time.monotonic()
                elif time.monotonic() - last_busy > ray_calls.PATIENCE_SECONDS:
                    raise ray_calls.nothing_free(site)
                for answer in answers:
                    place, chunk = asked.pop(answer)
                    try:
                        result(answer)
                    except DamagedError:  # its step goes on to read the cache, which must be at rest
                        ray.wait(busy, num_returns=len(busy))
                        raise
                    except RayError as error:
                        ray.kill(self._hired.pop(place))  # it may only be out of reach
                        idle.clear()  # they may have gone with it, so they are asked again
                        if chunk:
                            deaths[chunk.start] += 1
                            if deaths[chunk.start] == ATTEMPTS:
                                raise ray_calls.kept_dying(error) from error
                            waiting.appendleft(chunk)
                    else:
                        idle.append(place)
                        progress.update(done := len(inputs[chunk]) if chunk else 0)
                        left -= done

    def _ask(self, place: Place, *call: Any) -> Any:
        if place not in self._hired:
            options = self._actor.options(num_cpus=place.cpus, num_gpus=place.gpus, **pinned_to(place.node))
            self._hired[place] = options.remote()
        return self._hired[place].run.remote(*call)
