"""gunicorn's master process, which `abo_serving.server.serve` starts."""

import asyncio
import gc
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication

from abo_serving.connections import Connections
from abo_serving.launch import Launch
from abo_serving.limits import BOOT_SECONDS, KEEP_ALIVE_SECONDS, MAX_HEAD_BYTES, REQUEST_SECONDS

Extend = Callable[[Flask, Launch], None]


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(
        self, launch: Launch, options: dict[str, Any], scratch: Path, extend: Extend
    ) -> None:
        self._launch, self._options, self._scratch, self._extend = launch, options, scratch, extend
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        """gunicorn calls this in each worker, once that has its event loop."""
        _stop_at_once_until_serving()
        # Imported late: prometheus_client looks for its folder when it is first imported.
        from abo_serving.app import create_app
        from abo_serving.asgi import AsgiApp

        app = create_app(self._launch.settings, self._scratch, self._launch.settings_file)
        self._extend(app, self._launch)
        (connections := Connections()).guard(asyncio.get_event_loop())
        gc.freeze()  # or each full collection would stall lookups to scan every imported module
        gc.set_threshold(20_000)  # above what the requests in flight hold
        return AsgiApp(app, connections)


def _stop_at_once_until_serving() -> None:
    """An event loop that has yet to run loses signals, and the master would then wait for long."""
    handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def restore() -> None:
        signal.signal(signal.SIGTERM, handler)
        signal.siginterrupt(signal.SIGTERM, False)

    asyncio.get_event_loop().call_soon(restore)


def main(extend: Extend = lambda app, launch: None) -> None:
    """The arguments are a pipe to report boots on, and the sockets. The launch is the input."""
    booted, *listeners = map(int, sys.argv[1:])
    launch = Launch.model_validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=_stop_with_the_caller, daemon=True).start()
    scratch = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="abo-server-")
    os.set_blocking(booted, False)

    def report_boot() -> None:
        with suppress(OSError):  # nobody listens for workers that replace others
            os.write(booted, b".")

    options = {
        "bind": [f"fd://{listener}" for listener in listeners],
        "workers": launch.settings.serve.workers,
        "worker_class": "asgi",
        "asgi_lifespan": "off",
        "timeout": BOOT_SECONDS + 30,
        "keepalive": KEEP_ALIVE_SECONDS,
        "graceful_timeout": 2 * REQUEST_SECONDS + 5,
        "limit_request_line": 0,  # `Connection` limits the whole head
        "limit_request_field_size": MAX_HEAD_BYTES,
        "forwarded_allow_ips": "",  # no header may change the scheme or the path
        "control_socket_disable": True,
        "loglevel": "warning",
        "post_fork": lambda master, worker: signal.signal(signal.SIGTERM, signal.SIG_DFL),
        "post_worker_init": lambda worker: asyncio.get_event_loop().call_soon(report_boot),
        "on_exit": lambda master: shutil.rmtree(scratch, ignore_errors=True),
    }
    _Application(launch, options, Path(scratch, "generations"), extend).run()


def _stop_with_the_caller() -> None:
    """The input ends when the caller does, even if it is killed."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()
