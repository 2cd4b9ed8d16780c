"""A real simple-API index on loopback, serving small packages that are made on the spot."""

import base64
import hashlib
import http.server
import io
import json
import re
import secrets
import tarfile
import threading
import time
import urllib.parse
import zipfile

_BACKEND = """
import os, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    name, built = eval(open("recipe.py").read())
    file, info = name + "-1.0-py3-none-any.whl", name + "-1.0.dist-info/"
    needs = open("requires.txt").read().splitlines() if os.path.exists("requires.txt") else []
    fields = ["Metadata-Version: 2.1", "Name: " + name, "Version: 1.0", "Provides-Extra: more"]
    with zipfile.ZipFile(os.path.join(folder, file), "w") as wheel:
        wheel.writestr(name + ".py", "BUILT = %r" % built)
        fields += ["Requires-Dist: " + each for each in needs]
        wheel.writestr(info + "METADATA", "\\n".join(fields))
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any")
        wheel.writestr(info + "RECORD", "")
    return file
"""


def wheel_bytes(name, version, files, requires=(), tag="py3-none-any", scripts=None):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        **files,
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {r}\n" for r in requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    if scripts:
        files[f"{info}/entry_points.txt"] = f"[console_scripts]\n{scripts}\n"
    record = ""
    for path, text in files.items():
        content = text if isinstance(text, bytes) else text.encode()
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
        record += f"{path},sha256={digest.decode()},{len(content)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return buffer.getvalue()


class LoopbackIndex:
    """With `dates` off it serves the HTML form, which has no upload times.

    `faults` has, for a word in a path, how it goes wrong: a status, "portal" (a page for people),
    "blank", "truncated" (the file itself), "cut" (the connection closes half way) or "stall" (it
    goes silent there, until that is cleared).
    """

    def __init__(self):
        self.projects = {}
        self.files = {}
        self.dates = True
        self.password = None
        self.ranges = self.suffix_ranges = True
        self.bytes_sent = 0
        self.asked = []
        self.faults = {}
        self.stalled = threading.Event()
        index = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                body, fault = self.do_HEAD(), index.fault_at(self.path)
                index.bytes_sent += len(body)
                self.wfile.write(body[: len(body) // 2] if fault in ("cut", "stall") else body)
                while index.fault_at(self.path) == "stall":
                    index.stalled.set()
                    time.sleep(0.05)

            def do_HEAD(self):
                status, kind, body = index.answer(self.path, self.headers.get("Authorization"))
                if isinstance(fault := index.fault_at(self.path), int):
                    status, kind, body = fault, "text/plain", b"not now"
                elif fault == "portal":
                    status, kind, body = 200, "text/html", b"<p>Back soon</p>" * 20
                elif fault == "blank":
                    status, kind, body = 200, "text/html", b""
                elif fault == "truncated":
                    body = body[: len(body) // 2]
                part = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
                if part and not part[1] and not index.suffix_ranges:
                    status, body = 501, b""
                ranged = part and index.ranges and status == 200
                self.send_response(206 if ranged else status)
                if ranged:
                    size = len(body)
                    first = int(part[1]) if part[1] else max(0, size - int(part[2]))
                    body = body[first : int(part[2]) + 1 if part[1] and part[2] else size]
                    self.send_header(
                        "Content-Range", f"bytes {first}-{first + len(body) - 1}/{size}"
                    )
                if not index.suffix_ranges:
                    # As PyPI's file host does. Without it uv reads a whole wheel for its metadata.
                    self.send_header("Accept-Ranges", "bytes")
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                return body

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        # Ports are reused, and what is cached about an index goes by its URL.
        self.token = secrets.token_hex(4)
        self.url = f"http://127.0.0.1:{self.server.server_port}/{self.token}/simple/"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def fault_at(self, path):
        return next((fault for word, fault in dict(self.faults).items() if word in path), None)

    def close(self):
        self.faults = {}
        self.server.shutdown()
        self.server.server_close()

    def answer(self, path, authorization):
        self.asked.append(path)
        secret = base64.b64encode(f"user:{self.password}".encode()).decode()
        if self.password and authorization != f"Basic {secret}":
            return 401, "text/plain", b""
        name = path.rstrip("/").rpartition("/")[2]
        if name in self.files:
            return 200, "application/octet-stream", self.files[name]
        if name not in self.projects:
            return 404, "text/plain", b""
        files = self.projects[name]
        if self.dates:
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": files, "versions": []}
            return 200, "application/vnd.pypi.simple.v1+json", json.dumps(page).encode()
        links = (
            f'<a href="{f["url"]}#sha256={f["hashes"]["sha256"]}">{f["filename"]}</a>'
            for f in files
        )
        return 200, "text/html", "\n".join(links).encode()

    def publish(self, name, filename, content, date, yanked=False):
        self.files[filename] = content
        self.projects.setdefault(name, []).append(
            {
                "filename": filename,
                "url": f"../../files/{filename}",
                "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
                "size": len(content),
                "upload-time": f"{date}T12:00:00Z",
                "yanked": yanked,
            }
        )

    def add(
        self,
        name,
        version,
        date="2020-01-01",
        *,
        code="",
        files=None,
        build="",
        yanked=False,
        **options,
    ):
        """A wheel with one package, whose `__init__` has its version and then `code`."""
        module = name.replace("-", "_")
        files = {f"{module}/__init__.py": f"__version__ = {version!r}\n{code}", **(files or {})}
        parts = [module, version, build, options.get("tag", "py3-none-any")]
        content = wheel_bytes(name, version, files, **options)
        self.publish(name, "-".join(filter(None, parts)) + ".whl", content, date, yanked)

    def add_source(self, name, version, files, date="2020-01-01"):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"{name}-{version}/{path}")
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
        self.publish(name, f"{name}-{version}.tar.gz", buffer.getvalue(), date)

    def add_backend(self, name, version, date="2020-01-01", *, code="", **options):
        """A build backend. A source's recipe.py gives its name and the value of its BUILT."""
        self.add(name, version, date, code=f"{code}\n{_BACKEND}", **options)

    def add_torch(self, version, date="2021-01-01", *, cuda="12.4", commit="0" * 40, **options):
        """A stand-in for torch, with the two packages that every cell with torch gets."""
        for companion in ("numpy", "setuptools"):
            if companion not in self.projects:
                self.add(companion, "1.0.0", "2019-01-01")
        self.add("torch", version, date, **torch_options(version, cuda, commit, **options))


def torch_options(version, cuda, commit, code="", files=None, **options):
    """With the version.py that a real one has."""
    facts = f"__version__ = {version!r}\ncuda: str = {cuda!r}\ngit_version = {commit!r}\n"
    files = {"torch/version.py": facts, **(files or {})}
    return {"code": f"from . import version\n{code}", "files": files, **options}


class LoopbackTorchIndex(LoopbackIndex):
    """The layout of PyTorch's own: static HTML for each variant, and 403 for a missing page.

    Links are root-relative, `+` is escaped in them, and nightlies have no hash.
    """

    def __init__(self):
        super().__init__()
        self.url = self.url.replace("/simple/", "/whl/")
        self.root = urllib.parse.urlsplit(self.url).path

    def answer(self, path, authorization):
        self.asked.append(path)
        path = urllib.parse.unquote(path).removeprefix(self.root)
        if path in self.files:
            return 200, "application/octet-stream", self.files[path]
        if path not in self.projects:
            return 403, "text/xml", b"<Error>AccessDenied</Error>"
        return 200, "text/html", "\n".join(self.projects[path]).encode()

    def publish(self, name, filename, content, date, yanked=False):
        folder = ("nightly/" if ".dev" in filename else "") + self.variant
        self.files[f"{folder}/{filename}"] = content
        link = f"{self.root}{folder}/{urllib.parse.quote(filename)}"
        link += "" if ".dev" in filename else f"#sha256={hashlib.sha256(content).hexdigest()}"
        anchor = f'<a href="{link}" data-upload-time="2026-04-01T00:00:00Z">{filename}</a>'
        self.projects.setdefault(f"{folder}/{name}/", []).append(anchor)

    def add_build(self, version, variant, *, cuda=None, commit="0" * 40, **options):
        self.variant, version = variant, f"{version}+{variant}"
        cuda = cuda or (None if variant == "cpu" else f"{variant[2:-1]}.{variant[-1]}")
        options = torch_options(version, cuda, commit, **options)
        self.add("torch", version, tag="cp311-cp311-linux_x86_64", **options)
