"""Who may do what, decided before a request's body is read."""

import ipaddress
import secrets
from dataclasses import dataclass

from fastapi import Request

from torchmatrix.service.config import MAX_BODY_BYTES

_READING = ("GET", "HEAD")


@dataclass(frozen=True)
class Access:
    """The rules for who may use the server. `local` says that it listens on loopback only."""

    token: str
    local: bool
    public: bool

    def refusal(self, request: Request) -> tuple[int, str] | None:
        """Return the HTTP status and message that refuse a request, or None if it is allowed."""
        is_free = request.method in _READING and self._open_to(request)
        if not is_free and not self._has_token(request):
            return 401, "this needs the server's token, after Bearer in the Authorization header"
        if "transfer-encoding" in request.headers:
            return 411, "a request needs a Content-Length"
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"a request may have {MAX_BODY_BYTES:,} bytes"
        return None

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = secrets.compare_digest(given.strip().encode(), self.token.encode())
        return matches and scheme.lower() == "bearer"

    def _open_to(self, request: Request) -> bool:
        """Return whether a request may read without the token.

        Unless the server is public, the request must be addressed to loopback. Any other host name
        means a proxy, or a web page that has pointed its own name at loopback.
        """
        host = request.headers.get("host", "")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        forwarded = "forwarded" in request.headers or "x-forwarded-for" in request.headers
        return self.public or (self.local and is_loopback(name) and not forwarded)


def is_loopback(host: str) -> bool:
    """Return whether a host is a loopback address or `localhost`. No name is looked up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
