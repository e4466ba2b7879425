"""Ray's nodes, and what becomes of a call on one, in this project's terms."""

import re
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from windowshop.models.errors import ModelError
from windowshop.pipelines.cluster.ray_node import Site
from windowshop.storage.errors import DataError

ATTEMPTS = 3  # at one piece of work, where its workers die
PATIENCE_SECONDS = 120  # with a cluster that has nothing free

_KEPT = "What was finished is kept, and the next run goes on from there."


class Node(NamedTuple):
    id: str
    cpus: int
    gpus: int


def nodes() -> list[Node]:
    """Those that can take work. A head started with no CPUs cannot."""
    alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    found = [Node(node["NodeID"], *(int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))) for node in alive]
    return [node for node in found if node.cpus or node.gpus]


def pinned_to(node: Node) -> dict[str, Any]:
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node.id, soft=False)}


def result(answer: Any) -> Any:
    """What the call returned. An error of its own names the node; `RayError` means that its worker was lost."""
    try:
        return ray.get(answer)
    except RayTaskError as error:
        cause, address = error.cause, re.search(r"ip=([^,)]+)", str(error))  # only its text says where
        where = f"On the Ray node {address[1]}" if address else "On a Ray node"
        if isinstance(cause, DataError | ModelError):
            raise type(cause)(f"{where}: {cause}") from error
        last_line = str(cause).strip().rpartition("\n")[2]  # a failed import comes with its whole traceback
        raise DataError(f"{where}: {type(cause).__name__}: {last_line}") from error


def cause_of(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")


def no_nodes(site: Site) -> DataError:
    return DataError(f"The Ray cluster at {site.address} has no node with a CPU or a GPU to offer.")


def nothing_free(site: Site) -> DataError:
    return DataError(
        f"The Ray cluster at {site.address} has had no free worker for {PATIENCE_SECONDS} s. `ray status` shows "
        f"whether its nodes are gone or busy with another job. {_KEPT}"
    )


def kept_dying(error: RayError) -> DataError:
    return DataError(
        f"{ATTEMPTS} Ray workers died on the same piece of work ({cause_of(error)}). See whether the nodes run out of "
        f"memory. {_KEPT}"
    )
