"""The installed Firefox, driven over WebDriver BiDi. Playwright only drives its own build."""

import base64
import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from websockets.sync.client import connect

PATIENCE = 60


class Firefox:
    """One tab, with the few methods of a Playwright page that the tests use."""

    def __init__(self, socket):
        self.socket = socket
        self._call("session.new", capabilities={})
        self.tab = {"context": self._call("browsingContext.create", type="tab")["context"]}

    def _call(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(self.socket.recv(PATIENCE))
        assert answer["type"] == "success", answer
        return answer["result"]

    def goto(self, url):
        self._call("browsingContext.navigate", **self.tab, url=url, wait="complete")

    def set_viewport_size(self, size):
        self._call("browsingContext.setViewport", **self.tab, viewport=size)

    def evaluate(self, expression):
        code = f"JSON.stringify(({expression}) ?? null)"
        found = self._call("script.evaluate", expression=code, target=self.tab, awaitPromise=False)
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def pdf(self):
        # Shrinking would hide a table that is too wide, by making all the type smaller.
        printed = self._call("browsingContext.print", **self.tab, shrinkToFit=False)
        return base64.b64decode(printed["data"])


@contextmanager
def launch(program: str, profile: Path) -> Iterator[Firefox]:
    """Start a headless Firefox, which picks a free loopback port and notes it in its profile."""
    flags = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    note, deadline = profile / "WebDriverBiDiServer.json", time.monotonic() + PATIENCE
    with subprocess.Popen([program, *flags], **quiet) as process:
        try:
            while not (note.exists() and note.read_text().strip().endswith("}")):
                assert process.poll() is None and time.monotonic() < deadline, "No Firefox started"
                time.sleep(0.05)
            url = "ws://{ws_host}:{ws_port}/session".format(**json.loads(note.read_text()))
            with connect(url, max_size=None, proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
