"""Turning the bytes of the user's files into text."""

import codecs

import pytest

from torchmatrix.environments.configs.pip import pip_settings, uv_index_setting
from torchmatrix.util.errors import UsageError
from torchmatrix.util.files import read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_decides_the_encoding(tmp_path, encoding):
    (tmp_path / "file").write_bytes("\ufeffé\r\nb\rc\n".encode(encoding))
    assert read_text(tmp_path / "file") == "é\nb\nc\n"


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"a\ncaf\xe9\n", "line 2 is not UTF-8"),
        (codecs.BOM_UTF8 + b"a\n\xe9\n", "line 2 is not UTF-8"),
        ("torch".encode("utf-16")[:-1], r"damaged UTF-16 \(truncated"),
        ("torch".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("torch".encode("utf-32"), "UTF-32"),
        (b"\x7fELF\x02\x01\x01\0\0", "binary"),
    ],
)
def test_a_file_that_is_not_text_is_refused_with_the_cause(tmp_path, raw, cause):
    (tmp_path / "file").write_bytes(raw)
    with pytest.raises(UsageError, match=cause):
        read_text(tmp_path / "file")


@pytest.mark.parametrize(
    ("variable", "text", "setting"),
    [
        ("PIP_CONFIG_FILE", "[global]\nindex-url = here", lambda: pip_settings()["index-url"]),
        ("UV_CONFIG_FILE", "index-url = 'here'", uv_index_setting),
    ],
)
def test_an_installers_settings_are_never_dropped_for_their_encoding(
    tmp_path, monkeypatch, variable, text, setting
):
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.setenv(variable, str(tmp_path / "file"))
    (tmp_path / "file").write_text(text, "utf-8-sig")
    assert setting() == "here"
    (tmp_path / "file").write_text(f"# café\n{text}", "latin-1")
    with pytest.raises(UsageError, match="line 1 is not UTF-8"):
        setting()
