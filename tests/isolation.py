"""Taking the network away from the command, and looking for secrets in what it wrote."""

import subprocess

import pytest

ONLY_LOOPBACK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up 2>/dev/null; exec "$@"', "sh"]


def cut_off(tm, *servers):
    """From now on the command runs in a network namespace of its own."""
    if subprocess.run([*ONLY_LOOPBACK, "true"], capture_output=True).returncode:
        pytest.skip("needs network namespaces")
    for server in servers:
        server.close()
    tm.prefix = ONLY_LOOPBACK


def files_with(secret, *folders):
    command = ["grep", "-rlF", "-D", "skip", "-e", secret, "--", *folders]
    found = subprocess.run(command, capture_output=True, text=True)
    assert found.returncode in (0, 1), found.stderr
    return found.stdout.splitlines()
