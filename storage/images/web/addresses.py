"""Which addresses a catalogue may send us to. A cell must not turn the crawl against the network it runs in."""

import asyncio
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Any

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")


class NonPublicAddressError(OSError):
    pass


def is_public(text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    if isinstance(address, IPv6Address):
        # These forms carry an IPv4 address, and that is where the packets end up.
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
        if inner is None:
            return address in _GLOBAL_UNICAST and address.is_global
        address = inner
    return address.is_global and not address.is_multicast


def is_allowed(host: str, port: int | None, allow_hosts: Sequence[str]) -> bool:
    name = f"[{host}]" if ":" in host else host
    return any(allowed.lower() in (host, name, f"{name}:{port}") for allowed in allow_hosts)


async def resolves_to_public(host: str) -> bool:
    """For a request through a proxy, whose socket shows only the proxy's address."""
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return all(is_public(str(address[0])) for *_, address in found)


def public_socket(address_info: tuple[Any, ...]) -> socket.socket:
    """Make the socket for one connection. This sees the address after DNS, so no second answer can slip past it."""
    family, kind, protocol, _, address = address_info
    if not is_public(address[0]):
        # One wording for all of a host's addresses, or aiohttp merges the errors into a plain OSError.
        raise NonPublicAddressError("not a public address")
    return socket.socket(family, kind, protocol)
