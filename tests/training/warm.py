"""Imported once by the fork server, so that each stage's process starts in milliseconds."""

from numba.core.registry import cpu_target

import abo_training.jobs.train  # noqa: F401

cpu_target.target_context.refresh()
