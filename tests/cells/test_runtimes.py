"""What every runtime has to do."""

import os
import secrets
import shutil

import pytest
from driver import BARE, log_of, processes_with, statuses
from loopback_podman import in_rootless_engine


def test_each_cell_runs_on_the_glibc_and_python_that_were_asked_for(tm, runtime):
    tm.write(
        "my.py",
        """
        import ctypes, platform, subprocess, sys
        libc = ctypes.CDLL("libc.so.6")
        libc.gnu_get_libc_version.restype = ctypes.c_char_p
        print(libc.gnu_get_libc_version().decode(), platform.python_version()[:4])
        if len(sys.argv) == 1:
            subprocess.check_call([sys.executable, "my.py", "child"])
            subprocess.check_call("python my.py grandchild", shell=True)
        """,
    )
    results = tm.results("my.py", *BARE, runtime, "-apython=3.6,3.11", "-aglibc=2.17,debian13,host")
    host = os.confstr("CS_GNU_LIBC_VERSION").split()[1]
    expected = [(g, p) for p in ("3.6.", "3.11") for g in ("2.17", "2.41", host)]
    assert [log_of(result) for result in results] == [f"{g} {p}\n" * 3 for g, p in expected]
    assert [(r["loaded"]["glibc"], r["loaded"]["python"][:4]) for r in results] == expected


ORDINARY = """
    import ctypes.util, getpass, multiprocessing, os, socket, ssl, subprocess, sys, tempfile
    assert sys.stdin.read() == "" and "HOST_SECRET" not in os.environ
    assert getpass.getuser() and ctypes.util.find_library("m")
    assert socket.gethostbyname("localhost") == "127.0.0.1"
    assert ssl.create_default_context().cert_store_stats()["x509_ca"] > 10
    for folder in (os.path.expanduser("~"), tempfile.gettempdir(), "/tmp", "."):
        with tempfile.NamedTemporaryFile("w", dir=folder, prefix="é") as file:
            file.write("✓")
    with multiprocessing.Manager() as manager:
        assert manager.list([1])[0] == 1
    print(sys.argv[1], "→ ✓", os.getuid())
    subprocess.check_call(
        "echo abc > f && tar czf f.tgz f && rm f && tar xzf f.tgz && find . -name f | xargs cat"
        " | grep b | sed s/b/é/ | awk '{print length($0), $0}' | /usr/bin/env cat > /dev/stderr",
        shell=True,
    )
"""


def test_a_cell_is_an_ordinary_place(tm, runtime):
    tm.write("my.py", ORDINARY)
    tm.env["HOST_SECRET"] = "x"
    results = tm.results(*BARE, runtime, "-apython=3.6,3.11", "-aglibc=2.17,2.41", "my.py", "naïve")
    uid = 0 if in_rootless_engine(runtime) else os.getuid()
    assert [log_of(r) for r in results] == [f"naïve → ✓ {uid}\n3 aéc\n"] * 4


@pytest.mark.skipif(
    os.getuid() != 0 or not shutil.which("setpriv"), reason="needs root and setpriv"
)
def test_a_uid_that_no_system_knows(tm, runtime):
    tm.write("my.py", ORDINARY)
    arguments = (*BARE, runtime, "-aglibc=2.17", "my.py", "x")
    tm("run", *arguments)
    # The capability lets torchmatrix itself reach root's Python and cache. A container has none.
    tm.prefix = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
    tm.prefix += ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    assert log_of(tm.result(*arguments, "--fresh")) == "x → ✓ 54321\n3 aéc\n"


def test_every_way_of_ending(tm, runtime):
    tm.write(
        "my.py",
        """
        import ctypes, sys
        print("METRIC loss=0.25\\nMETRIC bad=nan\\nTIER faithful\\nlast words")
        if sys.argv[1] == "segv":
            ctypes.string_at(0)
        sys.exit(int(sys.argv[1]))
        """,
    )
    results = tm.results(*BARE, runtime, "-aparam.how=0,3,125,137,segv", "my.py", "{how}", code=1)
    assert [(r["status"], r["kind"]) for r in results] == [
        ("pass", None),
        ("fail", "unknown"),
        ("skipped", "cannot-test"),
        ("fail", "unknown"),
        ("fail", "segfault"),
    ]
    assert results[0]["metrics"] == {"loss": 0.25, "bad": None}
    assert (results[0]["device"], results[0]["tier"]) == ("cpu", "cpu")
    assert results[2]["reason"].endswith("last words")


@pytest.mark.parametrize(("ending", "status"), [("time.sleep(600)", "fail"), ("pass", "pass")])
def test_nothing_outlives_a_trial(tm, runtime, ending, status):
    mark = secrets.token_hex(8)
    tm.write(
        "my.py",
        f"""
        import os, signal, subprocess, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        daemon = ["python", "-c", "import os, time; os.fork() or time.sleep(600)", "{mark}"]
        subprocess.check_call(daemon, start_new_session=True)
        print("started")
        {ending}
        """,
    )
    result = tm.result("my.py", *BARE, runtime, "--timeout=4s", code=int(status == "fail"))
    assert (result["status"], log_of(result).partition("\nStack")[0]) == (status, "started\n")
    assert result["root"] == ("timeout after 4 s" if status == "fail" else None)
    assert not processes_with(mark)


def test_memory_is_limited_for_the_whole_tree_and_forks_count_once(tm, runtime):
    tm.write(
        "my.py",
        """
        import mmap, os, sys, time
        reserved = mmap.mmap(-1, 4 << 30, flags=mmap.MAP_PRIVATE)
        shared = b"x" * (100 << 20)
        for _ in range(3):
            if not os.fork():
                own = b"y" * (int(sys.argv[1]) << 20)
                time.sleep(1.5)
                os._exit(0)
        sys.exit(any([os.wait()[1] for _ in range(3)]))
        """,
    )
    small, large = tm.results(
        *BARE, runtime, "-amemory=256M", "-aparam.n=1,100", "my.py", "{n}", code=1
    )
    if in_rootless_engine(runtime) and small["status"] == "skipped":
        assert (small["kind"], large["kind"]) == ("cannot-enforce",) * 2
        return
    assert small["status"] == "pass"
    assert 100 << 20 < small["peak_memory"] < 200 << 20
    assert (large["kind"], large["root"]) == ("host-oom", "killed at the memory limit of 256M")


def test_shm_is_sized_or_the_cell_is_skipped(tm, runtime):
    tm.write("my.py", "import shutil; print(shutil.disk_usage('/dev/shm').total >> 20)")
    if runtime.endswith("docker"):
        assert log_of(tm.result("my.py", *BARE, runtime, "-ashm=32M")) == "32\n"
        assert log_of(tm.result("my.py", *BARE, runtime)) == "1024\n"
    else:
        assert statuses(tm.results("my.py", *BARE, runtime, "-ashm=32M", code=1)) == ["skipped"]


def test_params_and_variables_are_text(tm, runtime):
    tm.write("my.py", "import os, sys; print(sys.argv[1:], os.environ['A'], os.environ['B'])")
    tm.env["B"] = "from the host"
    text = "$(touch x); 'é' {p}"
    arguments = (f"-aparam.p={text}", f"-aenv.A={text},b", "--env=B", "my.py", "{p}", "{other}")
    result = tm.result(*BARE, runtime, *arguments)
    assert log_of(result) == f"{[text, '{other}']} {text},b from the host\n"


@pytest.mark.acceptance
def test_an_error_in_the_middle_of_a_flood_is_still_the_root(tm):
    flood = "for n in range(20000): print('error rate %d' % n, 'x' * 999)"
    tm.write("my.py", f"{flood}\nprint('CUDA error: misaligned address')\n{flood}\nexit(1)")
    result = tm.result("my.py", *BARE, code=1)
    assert (result["kind"], len(log_of(result)) < 17 << 20) == ("misaligned-address", True)


def test_a_flood_of_output_keeps_both_ends(tm, runtime):
    tm.write(
        "my.py", "print('first')\nprint(('x' * 999 + '\\n') * 40000)\nraise ValueError('last')"
    )
    result = tm.result("my.py", *BARE, runtime, code=1)
    assert result["root"] == "ValueError: last"
    assert log_of(result).startswith("first\n")
    assert len(log_of(result)) < 17 << 20


def test_a_container_has_no_network_no_privilege_and_read_only_layers(tm, runtime, index):
    if runtime.endswith("process"):
        pytest.skip("it is no container")
    tm.write(
        "my.py",
        f"""
        import os, socket, sys
        print([name for name in ("lo", "eth0") if name + ":" in open("/proc/net/dev").read()])
        print(socket.socket().connect_ex(("127.0.0.1", {index.server.server_port})) == 0)
        print([os.access(path, os.W_OK) for path in (os.__file__, sys.path[-1], sys.argv[1])])
        print("NoNewPrivs:\\t1" in open("/proc/self/status").read())
        """,
    )
    data = tm.write("../data/file", "")
    result = tm.result(*BARE, runtime, "--mount", data.parent, "my.py", data)
    assert log_of(result) == "['lo']\nFalse\n[False, False, False]\nTrue\n"
