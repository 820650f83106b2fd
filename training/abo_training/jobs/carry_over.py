"""What a build takes from the run that it follows: learnt rankers, and text neighbours."""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from functools import cache
from importlib.metadata import version
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from abo_core.domain.names import DEFAULT_PLACEMENT, Placement
from abo_core.errors import AboError, first_line
from abo_core.files import write_file
from abo_core.settings import Settings
from abo_core.storage.run import Run
from abo_training.engines.base import Engine
from abo_training.ensemble.folds import ValidationFold
from abo_training.ensemble.learning import Learnt, quality_of
from abo_training.models.base import Candidates, Model
from abo_training.models.sold_out import without_sold_out
from abo_training.models.text.similar import Similar
from abo_training.preparation.products import NumberedProducts
from abo_training.runs.files import read_ranking_spec
from abo_training.runs.loading import load_table
from abo_training.runs.summary import BuildPlan
from abo_training.sessions.learning import Choice
from abo_training.shoppers import learning as personal

_FILE = "carry_over.json"
_LEARNING_SETTINGS = {"weights", "rules", "learning", "sessions", "shoppers", "list_length"}
_MOST_CHANGE = 0.2  # in the number of visits
_LEAST_SCORE = 0.9  # of the score on the day of learning

log = logging.getLogger(__name__)


class Lessons(BaseModel):
    """What was learnt besides the rankers, which the run holds already, and when."""

    conditions: str  # a digest of the version, the settings and the kinds of input
    day: date  # the last day of events
    visits: int
    ndcg: float
    shares: dict[Placement, dict[str, float]]
    methods: dict[Placement, str]
    sessions: Choice
    shoppers: personal.Choice


class _Record(BaseModel):
    lessons: Lessons | None = None
    texts: dict[str, str] = {}  # for each text model, a digest of all that it read


class CarryOver:
    def __init__(
        self,
        engine: Engine,
        live: Run | None,
        plan: BuildPlan,
        products: NumberedProducts,
        models: Mapping[str, Model],
        settings: Settings,
    ) -> None:
        self._engine, self._live, self._plan, self._products = engine, live, plan, products
        self._models, self._every_days = models, settings.learning.every_days
        chosen = settings.model_dump_json(include=_LEARNING_SETTINGS, exclude_unset=True)
        self._conditions = _digest(chosen, models, sorted(products.inputs))
        texts = {name: model for name, model in models.items() if isinstance(model, Similar)}
        hash_of = cache(self._hash_of)
        self._texts = {name: _digest(text, hash_of(text.columns)) for name, text in texts.items()}
        self.kept: Lessons | None = None
        self._earlier = _Record()
        if live and (live.folder / _FILE).exists():
            with _unless_damaged():
                self._earlier = _Record.model_validate_json((live.folder / _FILE).read_bytes())

    def text_candidates(self) -> dict[str, Candidates]:
        """Return the live run's candidates of the text models whose input is unchanged."""
        found = {}
        for name, digest in self._texts.items():
            if self._live and self._earlier.texts.get(name) == digest:
                with _unless_damaged():
                    table = load_table(self._engine, self._live.folder, f"candidates/{name}", "key")
                    table = without_sold_out(self._engine, self._products, table)
                    found[name] = Candidates(self._models[name], table)
        return found

    def learnt(self, fold: ValidationFold) -> Learnt | None:
        """Return the live run's rankers if they are recent and still score well on the fold."""
        lessons, plan = self._earlier.lessons, self._plan
        if not (
            self._live
            and lessons
            and lessons.conditions == self._conditions
            and 0 < (plan.last_day - lessons.day).days < self._every_days
            and abs(plan.visits / lessons.visits - 1) <= _MOST_CHANGE
        ):
            return None
        rankers = None
        with _unless_damaged():
            rankers = read_ranking_spec(self._live).rankers
        quality = quality_of(fold, rankers[DEFAULT_PLACEMENT]) if rankers else None
        if not (rankers and quality and quality.ndcg >= _LEAST_SCORE * lessons.ndcg):
            return None
        self.kept = lessons
        return Learnt(rankers, lessons.shares, lessons.methods, quality)

    def save(
        self, folder: Path, learnt: Learnt, sessions: Choice, shoppers: personal.Choice
    ) -> None:
        lessons = self.kept
        if not lessons and learnt.quality:
            lessons = Lessons(
                conditions=self._conditions,
                day=self._plan.last_day,
                visits=self._plan.visits,
                ndcg=learnt.quality.ndcg,
                shares=learnt.shares,
                methods=learnt.methods,
                sessions=sessions,
                shoppers=shoppers,
            )
        record = _Record(lessons=lessons, texts=self._texts)
        write_file(folder / _FILE, record.model_dump_json().encode())

    def _hash_of(self, columns: tuple[str, ...]) -> int:
        parts = self._engine.gather(_hashed, self._products.table, columns=columns)
        return int(sum(parts["hash"])) % 2**64


def _hashed(products: pl.DataFrame, columns: tuple[str, ...]) -> pl.DataFrame:
    """The sum wraps around, so it is the same however the rows are partitioned."""
    hashes = products.select("item", *columns).hash_rows().to_numpy()
    return pl.DataFrame({"hash": hashes.sum(keepdims=True)})


def _digest(*parts: object) -> str:
    identity = version("abo-recommender"), pl.__version__, parts
    return hashlib.sha256(repr(identity).encode()).hexdigest()


@contextmanager
def _unless_damaged() -> Iterator[None]:
    """A new build is the cure for a damaged run, so it must not depend on one."""
    try:
        yield
    except (AboError, OSError, ValueError, pl.exceptions.PolarsError) as error:
        log.warning("not reusing part of the live run: %s", first_line(str(error)))
