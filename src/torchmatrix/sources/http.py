"""HTTP with retries, the user's certificates, and errors in plain words."""

import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchmatrix.errors import NetworkError
from torchmatrix.settings import certificates
from torchmatrix.text import one_line, without_credentials

if TYPE_CHECKING:
    import requests

TIMEOUT = (10.0, 60.0)


@contextlib.contextmanager
def session(what: str, tip: str) -> Iterator["requests.Session"]:
    """A session whose failures become one NetworkError about `what`."""
    import requests
    from urllib3.util import Retry

    retry = Retry(3, backoff_factor=0.3, status_forcelist=(429, 500, 502, 503, 504))
    with requests.Session() as client:
        client.verify = certificates() or True
        for scheme in ("http://", "https://"):
            client.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        try:
            yield client
        except requests.RequestException as error:
            message = f"cannot reach {what}: {_cause(str(error))}"
            raise NetworkError(without_credentials(message), tip) from None


def _cause(text: str) -> str:
    found = re.search(
        r"\[Errno -?\d+\] ([^'\")]+)|(too many \d+ error responses|certificate verify failed"
        r"|timed out|^\d{3} \w+ Error: .*?(?= for url))",
        text,
    )
    return (found[1] or found[2]) if found else one_line(text, 200)
