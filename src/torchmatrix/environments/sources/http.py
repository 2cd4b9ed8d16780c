"""Make HTTP requests with retries, the user's certificates, proxy and logins, and plain errors."""

import base64
import contextlib
import logging
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from torchmatrix.environments.settings import Settings, certificates
from torchmatrix.environments.sources.offline import need_network
from torchmatrix.util import cancellation
from torchmatrix.util.errors import NetworkError
from torchmatrix.util.text import one_line, without_credentials

if TYPE_CHECKING:
    import requests

logger = logging.getLogger(__name__)

_SECONDS_TO_CONNECT = 10.0


@contextlib.contextmanager
def session(settings: Settings, what: str, tip: str) -> Iterator["requests.Session"]:
    """Yield an HTTP session whose failures become one NetworkError about `what`."""
    need_network(settings, what)
    import requests
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    class Adapter(requests.adapters.HTTPAdapter):
        def send(self, request: Any, *arguments: Any, **options: Any) -> requests.Response:
            # A session's own proxies would lose to the variables, and ignore NO_PROXY.
            if settings.proxy and not requests.utils.should_bypass_proxies(request.url, None):
                options["proxies"] = {"all": settings.proxy}
            options["timeout"] = (min(_SECONDS_TO_CONNECT, settings.timeout), settings.timeout)
            send = super().send
            # The query is left out, since that of a redirect can hold a token.
            address = without_credentials(request.url).partition("?")[0]
            logger.debug("requesting %s %s", request.method, address)

            def whole() -> requests.Response:
                response = send(request, *arguments, **options)
                _ = options.get("stream") or response.content
                return response

            return cancellation.interruptibly(whole)

    class Retries(Retry):
        def parse_retry_after(self, retry_after: str) -> float:
            with contextlib.suppress(InvalidHeader):
                return min(super().parse_retry_after(retry_after), settings.timeout)
            return 0

    retry = Retries(3, backoff_factor=0.3, status_forcelist=(429, 500, 502, 503, 504))
    with requests.Session() as client:
        client.verify = certificates() or True
        client.auth = _log_in
        for scheme in ("http://", "https://"):
            client.mount(scheme, Adapter(max_retries=retry))
        try:
            yield client
        except requests.RequestException as error:
            proxy = isinstance(error, requests.exceptions.ProxyError)
            through = " through the proxy" if proxy else ""
            message = f"cannot reach {what}{through}: {_cause(without_credentials(str(error)))}"
            if error.response is not None and error.response.status_code == 401:
                tip = "check the user and password, in its address or in ~/.netrc"
            raise NetworkError(without_credentials(message), tip) from None


def file_name(url: str) -> str:
    """Return the last part of a URL's path, with its escapes decoded."""
    return unquote(urlsplit(url).path.rpartition("/")[2])


def with_login(url: str, source: str) -> str:
    """Return a link with the credentials of the page `source`, if both are on the same server."""
    link, page = urlsplit(url), urlsplit(source)
    same = (link.scheme, link.netloc) == (page.scheme, page.netloc.rpartition("@")[2])
    return link._replace(netloc=page.netloc).geturl() if same else url


def _log_in(request: "requests.PreparedRequest") -> "requests.PreparedRequest":
    """Add credentials to a request as pip does.

    Those in the address win over netrc, and a user without a password is a token.
    """
    import requests

    parts = urlsplit(str(request.url))
    own = (unquote(parts.username or ""), unquote(parts.password or ""))
    if login := own if any(own) else requests.utils.get_netrc_auth(str(request.url)):
        encoded = base64.b64encode(":".join(login).encode()).decode()
        request.headers["Authorization"] = f"Basic {encoded}"
    return request


def _cause(text: str) -> str:
    found = re.search(
        r"\[Errno -?\d+\] ([^'\")]+)|(too many \d+ error responses|certificate verify failed"
        r"|timed out|Connection broken|^\d{3} \w+ Error: .*?(?= for url))",
        text,
    )
    return (found[1] or found[2]) if found else one_line(text, 200)
