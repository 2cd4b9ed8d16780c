import io
import tarfile

from torchmatrix.environments.layers.base import extract_inside


def test_nothing_of_an_archive_leads_outside_its_folder(tmp_path):
    buffer = io.BytesIO()
    links = {"lib/near": "real", "lib/far": str(tmp_path), "lib/up": "../.."}
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, target in links.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
        for name in ("./lib/real", "../escaped"):
            member = tarfile.TarInfo(name)
            member.size, member.mode = 2, 0o4755
            archive.addfile(member, io.BytesIO(b"hi"))
    buffer.seek(0)
    (folder := tmp_path / "in").mkdir()
    with tarfile.open(fileobj=buffer) as archive:
        extract_inside(archive, folder)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["in", "lib", "near", "real"]
    assert (folder / "lib/near").read_text() == "hi"
    assert (folder / "lib/real").stat().st_mode & 0o7777 == 0o755
