"""An HTTPS server on loopback with a certificate of its own, and a proxy that leads only to it."""

import contextlib
import http.server
import ssl
import subprocess
import threading

# A reserved name, so that it can be reached only through the proxy.
NAME = "secure.test"


class LoopbackTls:
    def __init__(self, folder):
        folder.mkdir()
        self.certificate, key = folder / "certificate.pem", folder / "key"
        command = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-days", "2"]
        command += ["-subj", f"/CN={NAME}", "-addext", f"subjectAltName=DNS:{NAME}"]
        command += ["-keyout", key, "-out", self.certificate]
        subprocess.run(command, check=True, capture_output=True)
        subprocess.run(["openssl", "rehash", folder], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_CONNECT(self):
                if self.path != f"{NAME}:443":
                    return self.send_error(403)
                self.send_response(200)
                self.end_headers()
                with (
                    contextlib.suppress(OSError),
                    context.wrap_socket(self.connection.dup(), server_side=True) as secured,
                ):
                    Handler(secured, self.client_address, self.server)

            def do_GET(self):
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.proxy = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()
