from torchmatrix.settings import Settings
from torchmatrix.sources.debian import apt_mirrors


def test_the_index_comes_from_the_flag_then_variables_then_files(tmp_path, monkeypatch):
    for name in ("TORCHMATRIX_INDEX", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = http://localhost/file%20\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert Settings.load().index == "http://localhost/file%20/"
    monkeypatch.setenv("PIP_INDEX_URL", "http://localhost/variable")
    assert Settings.load().index == "http://localhost/variable/"
    assert Settings.load("http://localhost/flag/").index == "http://localhost/flag/"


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
