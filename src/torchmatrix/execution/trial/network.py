"""Give a cell with network access the host's trusted certificates and its proxy."""

import contextlib
import os
import re
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path

from torchmatrix.environments.configs.pip import pip_settings
from torchmatrix.execution.runtimes.host_network import proxy_variables

# Each library has a variable of its own. pip reads that of requests.
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "HTTPLIB2_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NODE_EXTRA_CA_CERTS",
)
_CERTIFICATE = re.compile(rb"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----")
# OpenSSL finds a certificate in a folder only under the hash of its subject.
_HASHED_NAME = "[0-9a-f]" * 8 + ".[0-9]*"


def write_bundle(target: Path, public: Path) -> None:
    """Write all the certificates that the host's programs trust, and those of `public`."""
    found: dict[bytes, None] = {}
    for path in dict.fromkeys([*_host_files(), public]):
        # OpenSSL also passes over a file that is missing.
        with contextlib.suppress(OSError):
            found |= dict.fromkeys(each[0] for each in _CERTIFICATE.finditer(path.read_bytes()))
    target.write_bytes(b"".join(certificate + b"\n" for certificate in found))


def network_variables(
    bundle: str, own: Mapping[str, str], added: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables to set over an image's `own` and over those that the user has `added`.

    A user who names certificates or a proxy for the workload keeps control of that part.
    """
    chosen = {name: value for name, value in added.items() if value != os.environ.get(name)}
    names = _BUNDLE_VARIABLES[:1] if chosen.keys() & _BUNDLE_VARIABLES else _BUNDLE_VARIABLES
    env = {name: bundle for name in names if name not in own or name == "SSL_CERT_FILE"}
    # `--env REQUESTS_CA_BUNDLE` names a file of the host, which a container does not have.
    passed_on = added.keys() - chosen.keys()
    env |= dict.fromkeys(passed_on & {*_BUNDLE_VARIABLES, "PIP_CERT"}, bundle)
    if not any(name.lower().endswith("_proxy") for name in chosen):
        env |= proxy_variables()
    return {name: value for name, value in env.items() if name not in chosen}


def _host_files() -> Iterator[Path]:
    system = ssl.get_default_verify_paths()
    named = [*map(os.environ.get, _BUNDLE_VARIABLES), pip_settings().get("cert"), system.cafile]
    named += os.environ.get("SSL_CERT_DIR", system.capath or "").split(os.pathsep)
    for path in map(Path, filter(None, named)):
        yield from sorted(path.glob(_HASHED_NAME)) if os.path.isdir(path) else [path]  # noqa: PTH112
