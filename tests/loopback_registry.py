"""An image registry on loopback, with one image of one layer."""

import gzip
import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_OCI = "application/vnd.oci.image"


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class LoopbackRegistry:
    def __init__(self):
        self.files = files = {"": b"{}"}
        self.asked = asked = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                asked.append(self.path)
                data = files.get(self.path.rpartition("/")[2])
                self.send_response(200 if data else 404)
                self.send_header("Content-Type", f"{_OCI}.manifest.v1+json")
                self.send_header("Content-Length", str(len(data or b"")))
                self.end_headers()
                self.wfile.write(data or b"")

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.name = f"127.0.0.1:{self._server.server_port}/lab"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def push(self, tag, folder, env):
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w") as archive:
            archive.add(folder, ".")
        config = {"architecture": "amd64", "os": "linux", "config": {"Env": env}}
        config["rootfs"] = {"type": "layers", "diff_ids": [_digest(layer.getvalue())]}
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_OCI}.manifest.v1+json",
            "config": self._blob("config.v1+json", json.dumps(config).encode()),
            "layers": [self._blob("layer.v1.tar+gzip", gzip.compress(layer.getvalue(), 1))],
        }
        self.files[tag] = data = json.dumps(manifest).encode()
        self.files[_digest(data)] = data

    def _blob(self, kind, data):
        self.files[_digest(data)] = data
        return {"mediaType": f"{_OCI}.{kind}", "digest": _digest(data), "size": len(data)}

    def close(self):
        self._server.shutdown()
        self._server.server_close()
