"""Decides what a list of hosts lets a sandbox connect to."""

import re
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple

_NAME = re.compile(r"[a-z0-9_.-]{1,253}")
_WEB_PORTS = (443, 80)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Allowlist:
    """The hosts under `network`. An entry is a name, `*.DOMAIN` or an address, with any `:PORT`."""

    def __init__(self, entries: Sequence[str]) -> None:
        self._entries = [entry.lower().partition(":")[::2] for entry in entries]

    def is_listed(self, wanted: Address) -> bool:
        """Whether an entry matches `wanted` by its spelling, without resolving it."""
        name = wanted.host.lower().removesuffix(".")
        if not _NAME.fullmatch(name):
            return False
        for host, port in self._entries:
            is_below = host.startswith("*.") and name.endswith(host[1:])
            if (host == name or is_below) and (not port or int(port) == wanted.port):
                return True
        return False

    def expected_ports(self, wanted: Address) -> list[int]:
        """Return the ports of which one must be open, or else the host counts as down.

        The list is empty for a name that only `*.` allows. For a host that is listed without a
        port, it is empty unless `wanted` has port 443 or 80.
        """
        name = wanted.host.lower().removesuffix(".")
        ports = [port for host, port in self._entries if host == name]
        if str(wanted.port) in ports:
            return [wanted.port]
        return list(_WEB_PORTS) if "" in ports and wanted.port in _WEB_PORTS else []

    def allows_address(self, resolved: Address) -> bool:
        """Whether a listed name may resolve to this address: it must be public, or listed too."""
        address = ip_address(resolved.host)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return address.is_global or self.is_listed(Address(str(address), resolved.port))

    @property
    def loopback_entries(self) -> list[Address]:
        """The entries that are a port on the host's loopback."""
        found = []
        for host, port in self._entries:
            with suppress(ValueError):
                if port and ip_address(host).is_loopback:
                    found.append(Address(host, int(port)))
        return list(dict.fromkeys(found))
