"""gunicorn's master process, which `abo_serving.server.serve` starts."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter

from abo_core.stores import is_bigtable
from abo_serving.admission import MOST_WAITING
from abo_serving.launch import Launch
from abo_serving.limits import MAX_HEAD_BYTES, REQUEST_SECONDS


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, launch: Launch, options: dict[str, Any], scratch: Path) -> None:
        self._scratch = scratch
        self._launch = launch
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            if name in self.cfg.settings:  # older releases have no control socket to disable
                self.cfg.set(name, value)

    def load(self) -> Any:
        # Imported late: prometheus_client looks for its folder when it is first imported.
        from abo_serving.app import create_app

        return create_app(self._launch.settings, self._scratch, self._launch.console)


class _Master(Arbiter):  # type: ignore[misc]
    def __init__(self, application: _Application, parent: int) -> None:
        self._parent = parent
        super().__init__(application)

    def handle_int(self) -> None:
        self.handle_term()  # Ctrl-C is graceful too

    def manage_workers(self) -> None:
        if os.getppid() != self._parent:  # it was killed, and nobody else would stop us
            self.handle_term()
        super().manage_workers()


def main(parent: int, booted: int, *listeners: int) -> None:
    launch = Launch.model_validate_json(sys.stdin.buffer.read())
    settings = launch.settings
    metrics = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="abo-server-")
    os.set_blocking(booted, False)

    def report_boot(worker: object) -> None:
        with suppress(OSError):  # nobody listens for workers that replace others
            os.write(booted, b".")

    may_wait = is_bigtable(settings) or settings.live.redis or launch.console
    options = {
        "bind": [f"fd://{listener}" for listener in listeners],
        "workers": settings.serve.workers,
        "threads": MOST_WAITING if may_wait else 1,
        "worker_class": "abo_serving.worker.LoopWorker",
        "graceful_timeout": 2 * REQUEST_SECONDS + 5,
        "limit_request_line": 0,  # the worker limits the whole head
        "limit_request_field_size": MAX_HEAD_BYTES,
        "forwarded_allow_ips": "",  # no header may change the scheme or the path
        "control_socket_disable": True,
        "loglevel": "warning",
        "post_worker_init": report_boot,
        "on_exit": lambda master: shutil.rmtree(metrics, ignore_errors=True),
    }
    _Master(_Application(launch, options, Path(metrics, "sessions")), parent).run()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
