"""What the console needs of training, which the front door provides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from abo_core.domain.names import Placement
from abo_core.domain.rules import Rule
from abo_core.settings import Settings
from abo_core.snapshot import Entry


class Explainer(Protocol):
    def shares(
        self, item_id: str, variant: str
    ) -> dict[Placement, dict[str, dict[str, float]]]: ...

    def list_under(
        self, item_id: str, placement: Placement, rules: Sequence[Rule]
    ) -> list[Entry]: ...


class Workshop(Protocol):
    def explainer(self, run: Path) -> Explainer: ...

    def report(self, settings: Settings, name: str) -> Any: ...

    def start_reranking(self, settings: Settings) -> None: ...

    def reranking_failure(self, settings: Settings) -> str | None: ...
