"""Read how this host reaches other machines: its proxy, and the names in its /etc/hosts."""

import contextlib
import ipaddress
import os
from pathlib import Path
from urllib.parse import urlsplit

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_HOSTS = Path("/etc/hosts")


def proxy_variables() -> dict[str, str]:
    """Return the host's proxy settings. A workload still reaches its own servers directly."""
    env = _proxies()
    if env:
        listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        direct = (
            listed if listed == "*" else ",".join(filter(None, [listed, "localhost,127.0.0.1"]))
        )
        env |= {"no_proxy": direct, "NO_PROXY": direct}
    return env


def proxy_is_local() -> bool:
    """Tell whether the proxy listens on loopback, which a container's own network cannot reach."""
    for address in _proxies().values():
        with contextlib.suppress(ValueError):
            host = urlsplit(address if "://" in address else f"//{address}").hostname or ""
            if host == "localhost" or ipaddress.ip_address(host).is_loopback:
                return True
    return False


def named_hosts(hosts: Path = _HOSTS) -> dict[str, str]:
    """Return the address of each other machine that /etc/hosts names. The first entry counts."""
    found: dict[str, str] = {}
    with contextlib.suppress(OSError):
        for line in hosts.read_text("utf-8", "replace").splitlines():
            with contextlib.suppress(ValueError):
                spelled, *names = line.partition("#")[0].split()
                address = ipaddress.ip_address(spelled)
                if not (address.is_loopback or address.is_multicast or address.is_reserved):
                    found = dict.fromkeys(names, str(address)) | found
    return {
        name: address
        for name, address in found.items()
        if name != "localhost" and "%" not in address
    }


def _proxies() -> dict[str, str]:
    names = (spelling for name in _PROXIES for spelling in (name, name.upper()))
    return {name: os.environ[name] for name in names if os.environ.get(name)}
