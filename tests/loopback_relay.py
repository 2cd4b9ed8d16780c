"""A proxy, or a mirror of another server, on loopback."""

import base64
import http.server
import threading

import requests

_PASSED_ON = ("Accept", "Range", "Authorization")
_PASSED_BACK = ("Content-Type", "Content-Range", "Accept-Ranges", "Content-Length")


class Relay:
    """`route` gives the address to get for a request's target, or None to answer 404."""

    def __init__(self, route, login=None, header="Authorization"):
        self.asked = []
        self.client = requests.Session()
        # A few connections, kept open, however many requests come at once.
        few = requests.adapters.HTTPAdapter(pool_maxsize=4, pool_block=True, max_retries=2)
        self.client.mount("https://", few)
        relay = self
        wanted = login and f"Basic {base64.b64encode(login.encode()).decode()}"

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                relay.asked.append(self.path)
                if wanted and self.headers.get(header) != wanted:
                    return self.send_error(401 if header == "Authorization" else 407)
                if not (url := route(self.path)):
                    return self.send_error(404)
                sent = {n: self.headers[n] for n in _PASSED_ON if n in self.headers and n != header}
                answer = relay.client.request(self.command, url, headers=sent, timeout=120)
                if self.command == "GET":
                    answer.headers["Content-Length"] = str(len(answer.content))
                self.send_response(answer.status_code)
                for name in filter(answer.headers.get, _PASSED_BACK):
                    self.send_header(name, answer.headers[name])
                self.end_headers()
                self.wfile.write(answer.content)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.socket.listen(256)
        self.address = f"127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()
        self.client.close()
