import os

import pytest

from torchmatrix.environments.configs.conda import conda_settings
from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources.debian import apt_mirrors
from torchmatrix.util.errors import UsageError


def test_the_index_comes_from_the_flag_then_variables_then_files(tmp_path, monkeypatch):
    for name in ("TORCHMATRIX_INDEX", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = http://localhost/file%20\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert Settings.load().index == "http://localhost/file%20/"
    monkeypatch.setenv("PIP_INDEX_URL", "http://localhost/variable")
    assert Settings.load().index == "http://localhost/variable/"
    assert Settings.load("http://localhost/flag/").index == "http://localhost/flag/"


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in [n for n in os.environ if n.startswith(("PIP_", "UV_", "CONDA", "MAMBA", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("TORCHMATRIX_INDEX", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def test_pips_sections_and_lists_are_read_as_pip_reads_them(home, monkeypatch):
    for name in ("empty", "wheels/a", ".pip"):
        (home / name).mkdir(parents=True)
    (home / ".pip/pip.conf").write_text(
        "[install]\nproxy = localhost:1\n[global]\nproxy = localhost:2\nno_index = yes\n"
        "find-links =\n  ~/wheels\n  ~/empty\n  ~/absent\n  http://localhost/links.html\n"
    )
    settings = Settings.load()
    assert settings.links == ((home / "wheels").as_uri(), "http://localhost/links.html")
    assert (settings.index, settings.proxy) == ("", "http://localhost:1")
    assert Settings.load("http://localhost/flag").index == "http://localhost/flag/"
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    assert Settings.load().links == ()


@pytest.mark.parametrize(
    "address",
    ["http://me:hunter2/x@localhost", "me:hunter2@localhost", "ftp://me:hunter2@localhost"],
)
def test_a_bad_address_is_refused_without_its_password(home, address):
    with pytest.raises(UsageError, match="localhost") as refused:
        Settings.load(address)
    assert "hunter2" not in str(refused.value)


def test_offline_comes_from_the_variable_too(monkeypatch):
    monkeypatch.setenv("TORCHMATRIX_OFFLINE", "0")
    assert (Settings.load().offline, Settings.load(offline=True).offline) == (False, True)
    monkeypatch.setenv("TORCHMATRIX_OFFLINE", "True")
    with pytest.raises(UsageError, match="--refresh needs the network"):
        Settings.load(refresh=True)
    monkeypatch.setenv("TORCHMATRIX_OFFLINE", "maybe")
    with pytest.raises(UsageError, match="1 or 0"):
        Settings.load()


def test_condas_keys_take_over_from_each_other(home, monkeypatch):
    monkeypatch.setenv("PORT", "5")
    text = ""
    for line, ports in (
        ("mirrored_channels: {conda-forge: [@1/conda-forge, @2/conda-forge/]}", [1, 2]),
        ("channel_alias: @3/", [3]),
        ("channels: [defaults, @9/other, @4/conda-forge]", [4]),
        ("custom_channels:\n  conda-forge: @${PORT}", [5]),
    ):
        text += line.replace("@", "http://localhost:") + "\n"
        (home / ".condarc").write_text(text)
        assert conda_settings().mirrors == tuple(f"http://localhost:{p}/conda-forge" for p in ports)
    (home / ".condarc").write_text("channel_alias: http://localhost:1")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", "http://localhost:6")
    assert conda_settings().mirrors == ("http://localhost:6/conda-forge",)


@pytest.mark.parametrize("text", ["a: [me:hunter2", "hunter2", "channels: hunter2"])
def test_a_broken_condarc_is_named_and_not_quoted(home, text):
    (home / ".condarc").write_text(text)
    with pytest.raises(UsageError, match="condarc") as refused:
        conda_settings()
    assert "hunter2" not in refused.value.message.replace(str(home), "")


def test_only_debian_main_archives_count_as_mirrors(tmp_path):
    (tmp_path / "sources.list.d").mkdir()
    (tmp_path / "sources.list").write_text(
        "# deb http://localhost:1/debian old main\n"
        "deb http://localhost:2/ubuntu noble main\n"
        "deb http://localhost:3/linux/debian bookworm stable\n"
        "deb http://localhost:4/debian-security bookworm-security main\n"
        "deb [arch=amd64] http://localhost:5/debian/ bookworm main\n"
    )
    (tmp_path / "sources.list.d/a.sources").write_text(
        "Types: deb\nURIs: http://localhost:6/debian\nSuites: trixie\nComponents: main\n"
    )
    assert list(apt_mirrors(tmp_path)) == ["http://localhost:5/debian", "http://localhost:6/debian"]
