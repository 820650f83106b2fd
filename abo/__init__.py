"""Product recommendations for online shops. `docs/python.md` describes these functions."""

from abo.api import (
    build,
    check,
    evaluate,
    export,
    forget_user,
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
    "check",
    "evaluate",
    "export",
    "forget_user",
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
