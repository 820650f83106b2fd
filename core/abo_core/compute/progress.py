"""How long work reports on itself, without knowing who listens."""

from collections.abc import Callable

# Called with what is being done now and the share of the whole job that is finished.
Progress = Callable[[str, float], None]


def silent(step: str, done: float) -> None:
    pass


def part_of(progress: Progress, start: float, stop: float, prefix: str = "") -> Progress:
    """Return a progress callback for a step that covers `start` to `stop` of the whole job."""
    return lambda step, done: progress(prefix + step, start + done * (stop - start))
