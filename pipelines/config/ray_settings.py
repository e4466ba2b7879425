"""The `ray_address` key."""

import re
from typing import Annotated

from pydantic import AfterValidator


def _host_and_port(address: str) -> str:
    """Ray would take "local" as an order to start a cluster, and "auto" as leave to use whichever it finds."""
    found = re.fullmatch(r"(?:[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*|\[[0-9a-f:]+\]):([0-9]{1,5})", address, re.I)
    if not found or not 0 < int(found[1]) < 65536:
        raise ValueError('write the host and port that `ray start --head` printed, such as "10.0.0.5:6379"')
    return address


RayAddress = Annotated[str, AfterValidator(_host_and_port)]
