"""The driver's side: it records stages, and runs them only when it needs a result.

A stage is named by a hash of its function, constants and inputs. A job that starts again makes
the same calls, finds the finished ones by their names, and runs only the rest.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal
from weakref import WeakSet, WeakValueDictionary

import joblib
import polars as pl
from py4j.protocol import Py4JJavaError
from pyspark import SparkContext

from abo_core.errors import AboError, first_line
from abo_core.files import remove
from abo_training.engines.base import Dataset, Engine, PieceReader, Shared, Stage, concatenate
from abo_training.engines.spark.stored import WHOLE, SharedOnExecutors, Stages, broadcast
from abo_training.engines.spark.tasks import (
    LoadTask,
    Received,
    Step,
    TaskPlan,
    receive,
    send,
)
from abo_training.engines.tables import joined

_MOST_LOAD_TASKS = 10_000
MOST_BROADCAST_BYTES = 256 << 20


@dataclass(eq=False)
class _Node:
    name: str
    step: Step
    inputs: Sequence["_Node"]
    load: tuple[LoadTask, Sequence[Any]] | None = None
    finished: bool = False
    # A wide fetch waits for its table, the first input, whose size says whether to broadcast it.
    fetch: Literal["waiting", "broadcast"] | None = None
    users: "WeakSet[_Node | _Handle]" = field(default_factory=WeakSet)


@dataclass(eq=False)
class _Handle(Dataset):
    """A reference to a node, which keeps its table available while the pipeline holds it."""

    node: _Node
    finished = False


class SparkEngine(Engine):
    def __init__(self, context: SparkContext, partitions: int, folder: Path) -> None:
        self._context = context
        self._stages = Stages.open(folder, partitions)
        self.partitions = self._stages.partitions
        self.shuffled: dict[str, list[int]] = defaultdict(list)  # each partition's bytes, by stage
        self.broadcast: dict[str, int] = {}  # the bytes that each executor reads, by stage
        self._nodes: WeakValueDictionary[str, _Node] = WeakValueDictionary()
        self._written: set[str] = set()
        self._pinned: list[Dataset] = []

    def load(
        self, read: PieceReader, pieces: Sequence[Any], empty: pl.DataFrame, to: str
    ) -> tuple[Dataset, list[pl.DataFrame]]:
        # Named by the pieces' reprs, which leave out what differs from one attempt to the next.
        name = _name(read, read, sorted(set(map(repr, pieces))))
        handle = self._add(name, Step(None, (), to), ())
        handle.node.load = LoadTask(self._stages, name, read, empty, to), pieces
        if not self._stages.has(name, WHOLE):
            self._stages.write(name, WHOLE, joined(self._load(handle.node) or [pl.DataFrame()]))
        notes = self._stages.read(name, WHOLE)
        return handle, [notes] if notes.height else []

    def apply(
        self, stage: Stage, /, *inputs: Dataset, to: str | None = None, **constants: Any
    ) -> Dataset:
        names = [_node(dataset).name for dataset in inputs]
        step = Step(partial(stage, **constants), names, to)
        return self._add(_name(stage, step), step, inputs)

    def fetch_widely(
        self, table: Dataset, key: str, wanted: Stage, /, *inputs: Dataset, **constants: Any
    ) -> Dataset:
        fetched = self.fetch(table, key, wanted, *inputs, **constants)
        if fetched is not table and not (node := _node(fetched)).finished:
            node.fetch = node.fetch or "waiting"
        return fetched

    def known_as(self, dataset: Dataset, identity: object) -> Dataset:
        step = Step(concatenate, [_node(dataset).name], None)
        return self._add(_name(concatenate, identity), step, [dataset])

    def positions(self) -> Dataset:
        return self._add("positions", Step(None, (), None), ())

    def collect(self, dataset: Dataset) -> pl.DataFrame:
        return self.gather(concatenate, dataset)

    def gather(self, stage: Stage, /, *inputs: Dataset, **constants: Any) -> pl.DataFrame:
        node = _node(self.apply(stage, *inputs, **constants))
        if not self._stages.has(node.name, WHOLE):
            while barriers := self._ready_barriers(node):
                self._pass(barriers)
            plan = self._plan([node])
            tables = self._run(node.name, plan, range(self.partitions), shuffle=False)
            self._stages.write(node.name, WHOLE, joined(tables))
            self._finish(plan.kept)
        return self._stages.read(node.name, WHOLE)

    def share(self, dataset: Dataset, size: int) -> Shared:
        self._pinned.append(dataset)
        node = _node(dataset)
        if not node.finished:  # with the attempt in its name, this stage is never skipped
            self.gather(_nothing, dataset, attempt=self._context.applicationId)
        return SharedOnExecutors(self._stages, node.name, size)

    def save(self, folders: Mapping[Path, Dataset]) -> None:
        self._pinned += folders.values()  # a resumed job saves them again, into its own run
        super().save(folders)

    def _add(self, name: str, step: Step, inputs: Sequence[Dataset]) -> _Handle:
        if (node := self._nodes.get(name)) is None:
            node = self._nodes[name] = _Node(name, step, list(map(_node, inputs)))
            for earlier in node.inputs:
                earlier.users.add(node)
            if self._stages.is_finished(name):
                self._mark_finished(name)
        node.users.add(handle := _Handle(node))
        return handle

    def _ready_barriers(self, last: _Node) -> list[_Node]:
        """Return the shuffles and fetched tables that `last` waits for, and that can run now."""
        while fetches := [
            node
            for node in _unfinished([last], through_shuffles=True)
            if node.fetch == "waiting" and node.inputs[0].finished
        ]:
            for node in fetches:
                self._choose_how_to_fetch(node)
        barriers = dict.fromkeys(
            node.inputs[0] if node.fetch == "waiting" else node
            for node in _unfinished([last], through_shuffles=True)
            if node.step.to
        )
        return [
            barrier
            for barrier in barriers
            if not any(node.step.to for node in _unfinished([barrier], through_shuffles=False)[1:])
        ]

    def _choose_how_to_fetch(self, node: _Node) -> None:
        table, node.fetch = node.inputs[0], None
        if (size := self._stages.size(table.name)) <= MOST_BROADCAST_BYTES:
            node.step = Step(partial(broadcast, self._stages, table.name), (), None)
            node.inputs, node.fetch, self.broadcast[table.name] = [table], "broadcast", size

    def _pass(self, nodes: list[_Node]) -> None:
        """Run all ready barriers in one job, which saves start-up time and reads inputs once."""
        for node in nodes:
            if node.load:  # removed since it was first read, and now needed after all
                self._load(node)
        if nodes := [node for node in nodes if not node.finished]:
            plan = self._plan(nodes, stored=[node for node in nodes if not node.step.to])
            shuffle = any(node.step.to for node in nodes)
            self._run(", ".join(plan.targets), plan, range(self.partitions), shuffle)
            self._finish([*plan.kept, *plan.targets])

    def _load(self, node: _Node) -> list[pl.DataFrame]:
        assert node.load
        load, pieces = node.load
        tasks = min(len(pieces), 2 * self.partitions, _MOST_LOAD_TASKS)
        shares = [pieces[start::tasks] for start in range(tasks)]
        notes = self._run(node.name, load, [*shares, []], shuffle=True)
        self._finish([node.name])
        return notes

    def _plan(self, targets: list[_Node], stored: Sequence[_Node] = ()) -> TaskPlan:
        nodes = set(_unfinished(targets, through_shuffles=False))
        needed_later = (
            node
            for node in nodes - set(targets)
            if node.step.stage and node.fetch != "broadcast"
            if any(not user.finished for user in set(node.users) - nodes)
        )
        kept = (node.name for node in (*stored, *needed_later))
        steps = {node.name: node.step for node in nodes}
        return TaskPlan(self._stages, steps, [node.name for node in targets], frozenset(kept))

    def _run(
        self, label: str, job: TaskPlan | LoadTask, shares: Sequence[Any], shuffle: bool
    ) -> list[pl.DataFrame]:
        self._context.setJobDescription(re.sub(r"-[0-9a-f]+", "", label)[:200])
        messages = self._context.parallelize(shares, len(shares)).flatMap(partial(send, job))
        if shuffle:
            arrived = messages.partitionBy(self.partitions, int)
            results = arrived.mapPartitionsWithIndex(partial(receive, self._stages))
        else:
            results = messages.values()
        try:
            collected: list[Any] = results.collect()
        except Py4JJavaError as error:
            raise AboError(f"Spark failed: {_cause(error)}; the same command resumes") from error
        for result in collected:
            if isinstance(result, AboError):
                raise result
            if isinstance(result, Received):
                self.shuffled[result.name].append(result.size)
        return [result for result in collected if isinstance(result, pl.DataFrame)]

    def _finish(self, names: Iterable[str]) -> None:
        """Mark stages finished, and remove those no longer needed. A failed job never gets here."""
        for name in names:
            self._mark_finished(name)
        for name in self._written - set(self._nodes):
            remove(self._stages.folder / name)
            self._written.remove(name)

    def _mark_finished(self, name: str) -> None:
        self._written.add(name)
        if node := self._nodes.get(name):
            node.finished, node.inputs, node.fetch = True, (), None


def _node(dataset: Dataset) -> _Node:
    assert isinstance(dataset, _Handle)
    return dataset.node


def _name(function: Any, *identity: object) -> str:
    label = getattr(function, "func", function).__name__.strip("_")
    return f"{label}-{joblib.hash(identity, 'sha1')[:20]}"


def _unfinished(nodes: list[_Node], through_shuffles: bool) -> list[_Node]:
    """Return these nodes and the unfinished nodes that they depend on, in a fixed order."""
    reached, waiting = dict.fromkeys(nodes), list(nodes)
    while waiting:
        later = waiting.pop()
        for node in later.inputs[: 1 if later.fetch == "waiting" else None]:
            if not node.finished and node not in reached:
                reached[node] = None
                if through_shuffles or not node.step.to:
                    waiting.append(node)
    return list(reached)


def _nothing(table: pl.DataFrame, attempt: str) -> pl.DataFrame:
    return table.clear()


def _cause(error: Py4JJavaError) -> str:
    """Return the exception line of a Python traceback in the message, or else its first line."""
    message = str(error.java_exception.getMessage())
    exception_lines = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", message, re.MULTILINE)
    return first_line(exception_lines[0] if exception_lines else message)[:300]
