"""Product recommendations for online shops. `docs/python.md` describes these functions."""

from abo.api import (
    build,
    evaluate,
    export,
    publish,
    release,
    resize,
    rollback,
    serve,
    show,
    status,
    train,
    tune,
)
from abo_core.errors import AboError, HeldError, InputError, NotPublishedError, StaleDataError

__all__ = [
    "AboError",
    "HeldError",
    "InputError",
    "NotPublishedError",
    "StaleDataError",
    "build",
    "evaluate",
    "export",
    "publish",
    "release",
    "resize",
    "rollback",
    "serve",
    "show",
    "status",
    "train",
    "tune",
]
