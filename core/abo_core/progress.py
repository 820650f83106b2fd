"""How long work reports on itself, without knowing who listens."""

from collections.abc import Callable

# Called with what is being done now and the share of the whole job that is finished.
Progress = Callable[[str, float], None]


def silent(step: str, done: float) -> None:
    pass
