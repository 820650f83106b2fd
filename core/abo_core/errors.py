"""Failures that a user can act on. Each has a one-line message and its own exit code."""


class AboError(Exception):
    exit_code = 1


class InputError(AboError):
    """A file, a setting or an argument is wrong."""

    exit_code = 2


class HeldError(AboError):
    """A run was trained but not published."""

    exit_code = 3


class StaleDataError(AboError):
    """The newest event is older than `max_data_age`."""

    exit_code = 4


class NotPublishedError(AboError):
    """The retailer has no live generation."""
