"""Knowing which rules hold just now. With none, nothing heavy is imported."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from abo_core.domain.rules import Rule
from abo_core.snapshot import Snapshot
from abo_core.storage.documents import Followed
from abo_core.storage.overrides import Overrides
from abo_core.stores import Readable

if TYPE_CHECKING:
    from abo_core.merchandising.arranging import Plan


class Merchandiser:
    """Pins and blocks of this process's own settings, if any, replace those of the build's."""

    def __init__(self, store: Readable, retailer: str, configured: Sequence[Rule] = ()) -> None:
        self.overrides = Followed(Overrides, store, retailer)
        self._configured = [own for own in configured if not own.reorders]
        self._plans: dict[str, tuple[int, Overrides, Plan | None]] = {}

    def plan(self, snapshot: Snapshot) -> "Plan | None":
        overrides, generation = self.overrides.get(), snapshot.generation.id
        made_for, made_from, plan = self._plans.get(snapshot.variant, (0, None, None))
        if made_for != generation or made_from is not overrides or (plan and not plan.is_current):
            plan = self.draft(snapshot)
            self._plans[snapshot.variant] = generation, overrides, plan
        return plan

    def draft(self, snapshot: Snapshot, *extra: Rule) -> "Plan | None":
        overrides, ranking = self.overrides.get(), snapshot.generation.ranking
        rules = [own for own in ranking.merchandising if own.reorders or not self._configured]
        rules += [*self._configured, *(own for own in overrides.rules if not own.reorders), *extra]
        if ranking.experiment and snapshot.variant:
            rules += ranking.experiment.variants[snapshot.variant].merchandising
        if not rules and not overrides.hidden:
            return None
        from abo_core.merchandising.arranging import Plan

        return Plan(rules, overrides.hidden, ranking.ranked_at or datetime.now(UTC))
