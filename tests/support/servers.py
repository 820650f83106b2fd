"""Real servers on free loopback ports, and clients for them."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from abo_console.pages import add_console
from abo_core.settings import Settings
from abo_serving.app import create_app

_SCRIPT = """
import sys
from abo_core.settings import Settings
from abo_serving.server import serve
settings = Settings.model_validate_json(sys.argv[1])
serve(settings, lambda url: print(url, flush=True))
"""


@dataclass
class Server:
    process: subprocess.Popen
    host: str
    port: int

    def socket(self):
        return socket.create_connection((self.host, self.port), timeout=20)

    def connection(self):
        return closing(HTTPConnection(self.host, self.port, timeout=20))

    def request(self, path, body=None, key=None):
        with self.connection() as connection:
            return request(connection, path, body, key)

    def workers(self):
        (master,) = _children(self.process.pid)
        return _children(master)


def _children(parent):
    listing = Path(f"/proc/{parent}/task/{parent}/children")
    if listing.exists():  # slim Linux images have no pgrep
        return [int(pid) for pid in listing.read_text().split()]
    return [int(pid) for pid in subprocess.check_output(["pgrep", "-P", str(parent)]).split()]


def request(connection, path, body=None, key=None):
    """The status and the content, parsed if it is JSON. A body makes it a POST."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
    response = connection.getresponse()
    content = response.read().decode()
    is_json = "json" in response.getheader("Content-Type")
    return response.status, json.loads(content) if is_json else content


@contextmanager
def running_server(home: Path, workers=1, store=None, live=None, **serve):
    settings = {"home": str(home), "store": store, "serve": {"port": 0, "workers": workers} | serve}
    command = [sys.executable, "-c", _SCRIPT, json.dumps(settings | {"live": live or {}})]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            url = urlsplit(process.stdout.readline().decode().strip())
            yield Server(process, url.hostname, url.port)
        finally:
            process.terminate()


@contextmanager
def repeating(*actions):
    """Call each action over and over in a thread of its own, and raise what any of them raised."""
    done, failures = threading.Event(), []

    def repeat(action):
        try:
            while not done.wait(0.002):
                action()
        except BaseException as failure:
            failures.append(failure)

    threads = [threading.Thread(target=repeat, args=[action]) for action in actions]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    if failures:
        raise failures[0]


def wait_until(condition, seconds=15):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def console_client(home, secret):
    add_console(app := create_app(Settings(home=home)), secret)
    return app.test_client()


def announced_url(server):
    """From the line that `abo serve` prints first."""
    return server.stdout.readline().split()[2].rstrip(".")
