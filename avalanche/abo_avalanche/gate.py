"""Whether a run may replace the live generation."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from polars.exceptions import PolarsError

from abo_avalanche.drift import implausible_changes
from abo_core.domain.eligibility import PLACEMENT_RULES
from abo_core.domain.profile import Profile
from abo_core.errors import HeldError, InputError, StaleDataError
from abo_core.settings import BuildInfo
from abo_core.settings.home import Home
from abo_core.storage.access import Access
from abo_core.storage.codec import to_milliseconds
from abo_core.storage.control import now_ms, read_info
from abo_core.storage.run import Run
from abo_core.storage.shoppers import stored_key
from abo_core.store_pb2 import Control, Info
from abo_core.stores import Store

MIN_SHARE_KEPT = 0.5
_CHANGES_NAMED = 6


def require_fresh(run: Run, max_age: timedelta | None) -> None:
    newest = run.manifest.newest_event
    age = timedelta(milliseconds=now_ms() - to_milliseconds(newest))
    if max_age is not None and age > max_age:
        raise StaleDataError(
            f"not published: the newest event, of {newest:%Y-%m-%d %H:%M}, is {_spell(age)} old "
            f"and max_data_age is {_spell(max_age)}"
        )


def require_fit(run: Run, store: Store, home: Home, record: Control) -> None:
    if reason := _objection(run, store, home, record):
        raise HeldError(f"not published: {reason} (abo publish --force overrides this)")


def _objection(run: Run, store: Store, home: Home, record: Control) -> str | None:
    counts, verdict, live = run.manifest.counts, run.manifest.verdict, record.live.run
    if record.held:
        return "publishing is on hold after a rollback"
    if Access.read(store, home.retailer).user_key not in ("", (stored_key(home) or b"").hex()):
        return (
            f"{home.root} lacks the user.key that this store's shoppers are hashed with, so "
            "forgotten users would count again; build in the shop's home"
        )
    if not counts.products or (not counts.with_lists and counts.recommendable < 2):
        return "the run is empty"
    if not verdict.passed:
        return verdict.reason or "the run failed its quality check"
    info = read_info(store, run.manifest.retailer, record.live.id)
    build = BuildInfo.model_validate_json(info.ranking) if info else BuildInfo()
    # Format 1 stored its backfill, so nearly every product counted as having a list.
    counts_backfill = build.lists_reflect_rules and not run.manifest.lists_reflect_rules
    for what, new, old in (
        ("products", counts.products, live.products),
        # A catalog that is cut short changes only this, as its lost products still have events.
        ("products that can be recommended", counts.recommendable, live.recommendable),
        ("products with lists", counts.with_lists, 0 if counts_backfill else live.with_lists),
        ("products with events", counts.with_events, live.with_events),
    ):
        if new < old * MIN_SHARE_KEPT:
            advice = "; a build needs the earlier events too" * what.endswith("events")
            return f"the run has {new:,} {what} and the live one {old:,}{advice}"
    if info and build.has_catalog and not run.manifest.has_catalog:
        return "the run has no catalog and the live one has; give --catalog again"
    if info and info.sample:
        batches = run.batches("products", ["item_id"])
        found = sum(int(rows["item_id"].is_in(list(info.sample)).sum()) for rows in batches)
        kept = found / len(info.sample)
        if kept < MIN_SHARE_KEPT:
            return f"the run holds only about {kept:.0%} of the live one's product ids"
    before = _live_profile(info, home.runs / live.run_id) if info else None
    if before and counts_backfill:
        unfilled = {
            name: count for name, count in before.lists.items() if not PLACEMENT_RULES[name].filled
        }
        before = before.model_copy(update={"lists": unfilled})
    changes = implausible_changes(before, run.profile) if before else []
    more = f"; and {len(changes) - _CHANGES_NAMED} more" * (len(changes) > _CHANGES_NAMED)
    return "; ".join(changes[:_CHANGES_NAMED]) + more or None


def _live_profile(info: Info, folder: Path) -> Profile | None:
    if info.profile:
        return Profile.model_validate_json(info.profile)
    with suppress(InputError, PolarsError):  # version 0.1.0 stored none, and its run may be gone
        return Run(folder).profile
    return None


def _spell(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length, 1):g} {unit}"
    return f"{seconds:g} seconds"
