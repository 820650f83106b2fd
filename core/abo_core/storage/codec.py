"""The kinds of row in a generation, and the version of their format."""

from datetime import UTC, datetime, timedelta

from abo_core.errors import AboError

STORE_FORMAT = 1

RECORD_TOPICS = "access", "overrides", "history", "control"  # a retailer has one record of each

INFO = "info"  # one Info, under the id ""
CARDS = "card"  # a Card per product id
SESSIONS = "sessions"  # a piece of a file of the session index, under the id FILE#NUMBER

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


class NewerFormatError(AboError):
    """Something was stored by a later version of abo."""


def require_format(what: str, found: int, known: int = STORE_FORMAT) -> None:
    if found > known:
        raise NewerFormatError(f"{what}: format {found} needs a newer abo, this one reads {known}")


def list_kind(placement: str, *, family: bool = False) -> str:
    """A Ranking per product id or family id."""
    return f"{'family' if family else 'list'}/{placement}"


def fill_kind(*, adult: bool) -> str:
    """A Ranking per category."""
    return "fill/adult" if adult else "fill"


def to_milliseconds(moment: datetime) -> int:
    """A time without a zone is UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MILLISECOND


def from_milliseconds(milliseconds: int) -> datetime:
    return _EPOCH + milliseconds * _MILLISECOND
