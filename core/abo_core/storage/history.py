"""What was published when, which outlasts the runs."""

from datetime import datetime

from pydantic import BaseModel

from abo_core.storage.documents import Document

MOST_ENTRIES = 400


class Published(BaseModel):
    generation: int
    newest_event: datetime
    products: int
    ndcg: float | None
    run_id: str = ""  # which version 0.1.0 left out


class History(Document):
    topic = "history"

    entries: list[Published] = []

    def add(self, entry: Published) -> None:
        others = [other for other in self.entries if other.generation != entry.generation]
        self.entries = [*others, entry][-MOST_ENTRIES:]
