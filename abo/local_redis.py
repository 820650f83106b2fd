"""A Redis of abo's own on this machine, for the demo and for measuring."""

import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abo_core.errors import AboError


@contextmanager
def local_redis(folder: Path, port: int = 0) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Start Redis and yield its URL and process. It syncs every write before it answers."""
    if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
        raise AboError("no redis-server found: install it, as with apt-get install redis-server")
    with socket.create_server(("127.0.0.1", port)) as free:
        port = free.getsockname()[1]
    folder.mkdir(parents=True, exist_ok=True)
    options = {"bind": "127.0.0.1", "port": port, "dir": folder, "save": "", "logfile": "redis.log"}
    options |= {"appendonly": "yes", "appendfsync": "always"}
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    # In its own session, so that after Ctrl-C it outlives those who still write to it.
    with subprocess.Popen([program, *words], start_new_session=True) as process:
        try:
            while not _answers(port):
                if process.poll() is not None:
                    raise AboError(f"Redis did not start: see {folder / 'redis.log'}")
                time.sleep(0.02)
            yield f"redis://127.0.0.1:{port}", process
        finally:
            process.terminate()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)):
            return False
        probe.sendall(b"PING\r\n")
        return probe.recv(100).startswith(b"+PONG")
