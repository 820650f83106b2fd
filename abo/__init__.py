"""Product recommendations for online shops. `docs/python.md` describes these functions."""

from abo.api import (
    build,
    check,
    evaluate,
    evaluate_sessions,
    export,
    forget_user,
    publish,
    recommend_for_session,
    release,
    resize,
    rollback,
    serve,
    show,
    status,
    train,
    tune,
)
from abo.fleet import FleetError
from abo.live_api import capacity, create_key, list_keys, revoke_key, stream
from abo.merchandising_api import experiment_report, hidden_ids, hide, rerank, unhide
from abo.retailers import delete_retailer, fleet_status
from abo_core.errors import AboError, HeldError, InputError, NotPublishedError, StaleDataError

__all__ = [
    "AboError",
    "FleetError",
    "HeldError",
    "InputError",
    "NotPublishedError",
    "StaleDataError",
    "build",
    "capacity",
    "check",
    "create_key",
    "delete_retailer",
    "evaluate",
    "evaluate_sessions",
    "experiment_report",
    "export",
    "fleet_status",
    "forget_user",
    "hidden_ids",
    "hide",
    "list_keys",
    "publish",
    "recommend_for_session",
    "release",
    "rerank",
    "resize",
    "revoke_key",
    "rollback",
    "serve",
    "show",
    "status",
    "stream",
    "train",
    "tune",
    "unhide",
]
