"""The real server, and a client of it."""

import contextlib
import re
import signal
import threading

import requests
from driver import wait_until

TOKEN = "the-token"
ENDED = ("done", "failed", "cancelled")


class Server:
    def __init__(self, tm, *arguments, token=TOKEN):
        tm.env["TORCHMATRIX_TOKEN"] = token
        self.process = tm.start("serve", "--port=0", *arguments)
        self.said = ""
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        last = "serving at" if token else "token: "
        wait_until(lambda: last in self.said or self.process.poll() is not None)
        found = re.search(r"serving at http://.*:(\d+)/", self.said)
        assert found, self.said
        self.url = f"http://127.0.0.1:{found[1]}"
        self.token = token or re.search(r"token: (\S+)", self.said)[1]

    def _read(self):
        for line in self.process.stderr:
            self.said += line

    def close(self):
        """Returns once its worker has gone too, which shares its standard error."""
        with contextlib.suppress(ProcessLookupError), self.process:
            self.process.send_signal(signal.SIGINT)
            self._reader.join()
        assert "Traceback" not in self.said, self.said

    def request(self, method, path, status=200, token=None, headers=None, **more):
        token = self.token if token is None else token
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        with requests.Session() as session:
            session.trust_env = False
            response = session.request(method, self.url + path, headers=headers, **more)
        assert response.status_code == status, response.text
        return response

    def get(self, path, status=200):
        return self.request("GET", f"/api/{path}", status).json()

    def submit(self, status=201, **order):
        return self.request("POST", "/api/jobs", status, json=order).json()

    def ended(self, job):
        wait_until(lambda: self.get(f"jobs/{job['id']}")["state"] in ENDED)
        return self.get(f"jobs/{job['id']}")

    def report(self, job):
        assert (ended := self.ended(job))["state"] == "done", ended
        return self.get(f"jobs/{job['id']}/report")
