"""With --network, a workload reaches and trusts what the host does."""

import contextlib

import pytest
from driver import BARE, log_of
from loopback_tls import NAME, LoopbackTls

from torchmatrix.execution.runtimes.host_network import named_hosts

CLIENTS = f"""
    import requests, urllib.request
    for get in (requests.get, urllib.request.urlopen):
        try:
            get("https://{NAME}/", timeout=60).close()
            print("trusted")
        except OSError as error:
            print("untrusted" if "CERTIFICATE_VERIFY_FAILED" in str(error) else error)
"""


@pytest.fixture
def server(tm):
    with contextlib.closing(LoopbackTls(tm.folder.parent / "certificates")) as served:
        yield served


def test_the_hosts_proxy_and_certificates_are_used(tm, runtime, server):
    tm.write("my.py", CLIENTS)
    arguments = ("my.py", *BARE, runtime, "--requires=requests", "--network")
    # The proxy leads nowhere else, so the cell is fetched first.
    tm("fetch", "my.py", *BARE, "--requires=requests")
    usual = tm.env | {"https_proxy": server.proxy, "no_proxy": "", "TORCHMATRIX_OFFLINE": "1"}
    bundle, folder = str(server.certificate), str(server.certificate.parent)
    for host, flags, outcome in [
        ({}, (), "untrusted"),
        ({"REQUESTS_CA_BUNDLE": bundle}, ("--env=REQUESTS_CA_BUNDLE",), "trusted"),
        ({"SSL_CERT_DIR": folder, "CURL_CA_BUNDLE": f"{folder}/gone"}, (), "trusted"),
    ]:
        tm.env = usual | host
        assert log_of(tm.result(*arguments, *flags)).split() == [outcome] * 2, host


def test_the_proxy_stays_out_without_the_network_or_when_another_is_given(tm, server):
    tm.write("my.py", "import os; print(sorted(n for n in os.environ if 'proxy' in n.lower()))")
    arguments = ("my.py", *BARE, "--runtime=process")
    tm("fetch", "my.py", *BARE)
    tm.env |= {"https_proxy": server.proxy, "TORCHMATRIX_OFFLINE": "1"}
    assert log_of(tm.result(*arguments)) == "[]\n"
    assert log_of(tm.result(*arguments, "--network", "--env=HTTPS_PROXY=")) == "['HTTPS_PROXY']\n"


def test_a_container_gets_the_hosts_names_for_other_machines(tmp_path):
    lines = [
        "127.0.1.1 me",
        "",
        "# 192.0.2.9 old",
        "192.0.2.1 hub hub.test # ours",
        "192.0.2.2 hub",
    ]
    (tmp_path / "hosts").write_text("\n".join([*lines, "ff02::1 ip6-allnodes", "no address"]))
    assert named_hosts(tmp_path / "hosts") == {"hub": "192.0.2.1", "hub.test": "192.0.2.1"}
