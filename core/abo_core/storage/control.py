"""A retailer's control record, and every change to it. `docs/publishing.md` has the protocol."""

import time
from collections.abc import Callable
from datetime import datetime

from google.protobuf.message import DecodeError
from pydantic import BaseModel

from abo_core.errors import AboError, HeldError, NotPublishedError
from abo_core.storage.codec import INFO, STORE_FORMAT, from_milliseconds, require_format
from abo_core.store_pb2 import Control, Generation, Info, RunSummary
from abo_core.stores import Dead, KeyPrefix, Readable, Store, StoreError

RETIRED_GRACE_MS = 5000  # well over the time for which a reader caches the record


class GenerationStatus(BaseModel):
    generation: str
    run_id: str
    published_at: datetime
    newest_event: datetime
    products: int


class Status(BaseModel):
    retailer: str
    revision: int
    held: bool
    loading: str | None  # a generation that is being loaded, or whose loader was killed
    live: GenerationStatus | None
    previous: GenerationStatus | None
    data_age_seconds: float | None  # of the live generation's newest event


def now_ms() -> int:
    return int(time.time() * 1000)


def read_control(store: Readable, retailer: str) -> Control:
    """Return the control record, empty before the first claim. An absent generation has id 0."""
    try:
        record = Control.FromString(store.read_control(retailer) or b"")
    except DecodeError:
        raise StoreError(f"the control record of retailer {retailer!r} is damaged") from None
    require_format("the control record", record.format)
    return record


def read_info(store: Readable, retailer: str, generation: int) -> Info | None:
    rows = store.read(KeyPrefix(retailer, generation, INFO), [""])
    if not rows:
        return None
    info = Info.FromString(rows[""])
    require_format(f"generation {generation}", info.format)
    return info


def not_published(retailer: str) -> NotPublishedError:
    return NotPublishedError(
        f"nothing is published for retailer {retailer!r}: run abo build, or see --retailer"
    )


def status(store: Readable, retailer: str) -> Status:
    return _status(retailer, read_control(store, retailer))


def claim(store: Store, retailer: str, run: RunSummary, admit: Callable[[Control], None]) -> int:
    """Fence any other loader and return the id to load under, unless `admit` raises.

    Whatever changes the live generation or sets a hold also ends the claim, so what `admit` saw
    is still true at the switch.
    """

    def change(record: Control) -> None:
        admit(record)
        record.highest_issued = max(now_ms(), record.highest_issued + 1)
        record.loading.CopyFrom(Generation(id=record.highest_issued, run=run))

    return _update(store, retailer, change).loading.id


def require_claim(record: Control, generation: int) -> None:
    if record.loading.id != generation:
        raise HeldError("not published: a later publish or a rollback cancelled this one")


def switch(store: Store, retailer: str, generation: int, *, hold: bool = False) -> None:
    def change(record: Control) -> None:
        if record.live.id == generation:  # a runner repeated this step
            return
        require_claim(record, generation)
        _retire(record, record.previous)
        record.previous.CopyFrom(record.live)
        record.live.CopyFrom(record.loading)
        record.live.published_at = now_ms()
        record.ClearField("loading")
        record.held = hold  # only a forced load is admitted under a hold

    _update(store, retailer, change)


def abandon(store: Store, retailer: str, generation: int) -> None:
    def change(record: Control) -> None:
        if record.loading.id == generation:
            record.ClearField("loading")

    _update(store, retailer, change)


def rollback(store: Store, retailer: str, *, hold: bool = False) -> Status:
    """Cancel any load and return to the previous generation.

    With no previous one, as after another rollback, the load is still cancelled and the hold still
    set, but the live generation stays and an AboError says so.
    """
    returned = False

    def change(record: Control) -> None:
        nonlocal returned
        if not record.live.id:
            raise not_published(retailer)
        record.ClearField("loading")
        record.held |= hold
        returned = bool(record.previous.id)
        if returned:
            _retire(record, record.live)
            record.live.CopyFrom(record.previous)
            record.ClearField("previous")

    record = _update(store, retailer, change)
    if not returned:
        raise AboError(
            f"no earlier generation to return to: {record.live.id} stays live"
            + (", and publishing is on hold" if record.held else "")
            + "; abo runs lists what abo rollback --to can return to"
        )
    return _status(retailer, record)


def cancel_load(store: Store, retailer: str, *, hold: bool = False) -> None:
    def change(record: Control) -> None:
        record.ClearField("loading")
        record.held |= hold

    _update(store, retailer, change)


def release(store: Store, retailer: str) -> Status:
    return _status(retailer, _update(store, retailer, lambda record: record.ClearField("held")))


def retire_all(store: Store, retailer: str) -> Dead:
    """Retire every generation and cancel any load, so that nothing is live afterwards."""

    def change(record: Control) -> None:
        for name in ("live", "previous", "loading", "retired_at"):
            record.ClearField(name)

    return dead_generations(_update(store, retailer, change))


def dead_generations(record: Control) -> Dead:
    """Return the generations that can never be live again, since every new id is higher."""
    kept = {record.live.id, record.previous.id, record.loading.id}
    kept |= {generation for generation, at in record.retired_at.items() if _in_grace(at)}
    return Dead(record.highest_issued, frozenset(kept))


def _in_grace(retired_at: int) -> bool:
    # A time far ahead comes from a wrong clock, and must not keep a generation for that long.
    return abs(now_ms() - retired_at) < RETIRED_GRACE_MS


def _retire(record: Control, generation: Generation) -> None:
    for old in [old for old, at in record.retired_at.items() if not _in_grace(at)]:
        del record.retired_at[old]
    if generation.id:
        record.retired_at[generation.id] = now_ms()


def _update(store: Store, retailer: str, change: Callable[[Control], None]) -> Control:
    """Change the control record by compare-and-set, retrying after a concurrent write."""
    while True:
        before = read_control(store, retailer)
        record = Control()
        record.CopyFrom(before)
        change(record)
        if record == before:
            return record
        record.format = STORE_FORMAT
        record.created_at = record.created_at if record.revision else now_ms()
        record.revision += 1
        if store.swap_control(retailer, record.revision, record.SerializeToString()):
            return record


def _status(retailer: str, record: Control) -> Status:
    age = max(0, now_ms() - record.live.run.newest_event) / 1000
    return Status(
        retailer=retailer,
        revision=record.revision,
        held=record.held,
        loading=str(record.loading.id) if record.loading.id else None,
        live=_describe(record.live),
        previous=_describe(record.previous),
        data_age_seconds=age if record.live.id else None,
    )


def _describe(generation: Generation) -> GenerationStatus | None:
    if not generation.id:
        return None
    return GenerationStatus(
        generation=str(generation.id),
        run_id=generation.run.run_id,
        published_at=from_milliseconds(generation.published_at),
        newest_event=from_milliseconds(generation.run.newest_event),
        products=generation.run.products,
    )
