"""Settings: defaults, then `abo.toml`, then `ABO_*` variables, then arguments."""

import os
import tomllib
from collections.abc import Iterator, Mapping, MutableMapping
from copy import deepcopy
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    Field,
)

from abo_core.domain.experiments import Experiment
from abo_core.domain.names import (
    DEFAULT_RETAILER,
    MAX_LIST_LENGTH,
    MAX_SUPPORT,
    UNDERWEAR,
    Event,
    Placement,
)
from abo_core.domain.rules import Rules
from abo_core.domain.sections import Duration, Labels, Location, Names, Section, Weight, validate
from abo_core.errors import InputError
from abo_core.files import locate

DEFAULT_FILE = Path("abo.toml")
_COMMON = {"home", "store", "retailer", "live", "serve", "bigtable"}  # to all retailers


EventColumn = Literal[
    "user_id",
    "session_id",
    "order_id",
    "item_id",
    "timestamp",
    "event",
    "quantity",
    "price",
    "status",
    "attribution_token",
    "title",
    "retailer",
]
CatalogColumn = Literal[
    "item_id",
    "title",
    "description",
    "category",
    "brand",
    "creator",
    "publisher",
    "family_id",
    "colour",
    "size",
    "price",
    "available",
    "hidden",
    "adult",
    "image_url",
    "url",
    "retailer",
]


class InputSettings(Section):
    # The input's names of columns, by ours. An empty name stands for no column.
    event_columns: dict[EventColumn, str] = {}
    catalog_columns: dict[CatalogColumn, str] = {}
    offer_columns: dict[Literal["item_id", "price", "available", "retailer"], str] = {}
    event_types: dict[str, Event | Literal["ignore"]] = {}  # by the input's names
    id_map: str | None = None
    date_order: Literal["day_first", "month_first"] | None = None
    now: datetime | None = None
    window_days: int | None = Field(None, ge=1, le=3650)
    max_products_per_day: int | None = Field(None, ge=2, le=10_000)
    max_data_age: Duration | None = None


class RuleSettings(Section):
    block_items: Names = ()
    block_brands: Labels = ()
    block_categories: Labels = ()
    drop_service_lines: bool = True
    keep_items: Names = ()
    children_categories: Labels = ()
    underwear_categories: Labels = ()
    cross_category_shoppers: int = Field(2, ge=1, le=MAX_SUPPORT)


class LearningSettings(Section):
    enabled: bool = True
    reranker: bool | None = None  # by default, where it wins and the shop's size allows


class FactorSettings(Section):
    warm_start: bool | None = None  # by default, for a retailer that has a name
    restart_days: int = Field(30, ge=1)
    lock_free: bool = False
    checkpoint_every: Duration = timedelta(minutes=1)


class EngineSettings(Section):
    name: Literal["local", "spark"] = "local"
    memory_gb: float | None = Field(None, gt=0)  # by default 8, and 2 for a Spark task
    partitions: int | None = Field(None, ge=1, le=10_000)
    spark: dict[str, str] = {}  # Spark's own properties


class BigQuerySettings(Section):
    project: str | None = None  # which pays; by default the table's own


class BigtableSettings(Section):
    serve_profile: str = ""
    load_profile: str = ""
    controller: Literal["predictive", "paper", "off"] = "predictive"
    reading_seconds: float = Field(60, gt=0)  # what one reading of the CPU load covers
    min_nodes: int = Field(1, ge=1)
    max_nodes: int = Field(30, ge=1)


class SessionSettings(Section):
    enabled: bool = True
    recent: int = Field(500, ge=1, le=10_000)  # m: the sessions that are kept for each product
    neighbours: int = Field(500, ge=1, le=10_000)  # k
    # What each part counts in the blend.
    neighbour_weight: Weight = 0.3
    factor_weight: Weight = 0.15
    list_weight: Weight = 1
    repeat_weight: Weight = 0.45


class RequestTime(BaseModel):
    """What a generation remembers of its build, for ranking at request time."""

    has_catalog: bool = True
    # What lies above the departments. None in version 0.1.0, whose lists could cross them freely.
    category_root: str | None = None
    has_children_products: bool = False
    families_share_pages: bool = False  # as variants do in a Shopify shop
    rules: RuleSettings = RuleSettings()
    sessions: SessionSettings | None = None  # if it has a session index
    has_towers: bool = False
    merchandising: Rules = ()
    experiment: Experiment | None = None
    ranked_at: datetime | None = None  # which decided the boosts and caps that were on

    def suits_any_page(self, audience: int) -> bool:
        """Say whether a product may stand on an unknown page, which could be a child's product."""
        return not (self.has_children_products and audience == UNDERWEAR)


class LiveSettings(Section):
    redis: str | None = None  # its URL, which switches the live layer on
    kafka: str | None = None  # bootstrap servers, to queue there instead of in Redis
    kafka_options: dict[str, str] = {}  # librdkafka's
    name: str = Field("abo", pattern=r"^[\w.-]{1,100}$")  # of keys, the topic and the group
    feedback: Literal["binary", "weighted"] = "weighted"
    expiry: Duration = timedelta(hours=24)
    trending_window: Duration = timedelta(hours=1)
    session_expiry: Duration = timedelta(hours=2)
    neighbour_weight: Weight = 0.7
    trending_weight: Weight = 0.2
    max_events: int = Field(1_000_000, ge=1)  # in Redis, for each retailer
    queue_limit: int = Field(100_000, ge=1)  # messages, each of up to 100 events
    archive_every: Duration = timedelta(seconds=5)


class PublishSettings(Section):
    keep_runs: int = Field(3, ge=1)
    runner: str | None = None  # Beam's; without one, this process does the load
    beam_options: tuple[str, ...] = ()


class ServeSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    metrics_port: int | None = Field(None, ge=0, le=65535)  # a second one, for Prometheus
    workers: int | None = Field(None, ge=1, le=256)
    open_reads: bool | None = None  # by default, only on a loopback address
    cors_origins: Names = ()
    deadline_ms: float = Field(100, ge=1, le=10_000)  # this and the cache are for Bigtable
    cache_mb: float = Field(64, ge=0)


class Settings(Section):
    home: Location = Path(".abo")
    store: str | None = None
    retailer: str = DEFAULT_RETAILER
    list_length: int = Field(21, ge=1, le=MAX_LIST_LENGTH)
    input: InputSettings = InputSettings()
    models: dict[str, dict[str, Any]] = {}  # each model checks its own table
    weights: dict[Placement, dict[str, Weight]] = {}
    learning: LearningSettings = LearningSettings()
    factors: FactorSettings = FactorSettings()
    rules: RuleSettings = RuleSettings()
    merchandising: Rules = ()
    experiment: Experiment | None = None
    sessions: SessionSettings = SessionSettings()
    live: LiveSettings = LiveSettings()
    engine: EngineSettings = EngineSettings()
    bigquery: BigQuerySettings = BigQuerySettings()
    bigtable: BigtableSettings = BigtableSettings()
    publish: PublishSettings = PublishSettings()
    serve: ServeSettings = ServeSettings()


def load_settings(
    config: str | Path | Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> Settings:
    """Arguments are named as variables are: `serve__port` is `port` under `[serve]`.

    Overrides are named as in the file: `serve.port`.
    """
    if isinstance(config, Mapping):
        values = deepcopy(dict(config))
    else:
        values = _read_file(config or os.environ.get("ABO_CONFIG"))
    variables = {
        name[4:].lower(): value
        for name, value in os.environ.items()
        if name.startswith("ABO_") and value
        if name[4:].lower().split("__")[0] in Settings.model_fields
    }
    changes = [(name.split("__"), value) for name, value in variables.items()]
    changes += [(_path(name), value) for name, value in (overrides or {}).items()]
    changes += [(name.split("__"), value) for name, value in arguments.items()]
    changes = [(path, value) for path, value in changes if value is not None]
    named = [value for path, value in changes if path == ["retailer"]]
    retailer = str(named[-1] if named else values.get("retailer", DEFAULT_RETAILER))
    for path, value in [*_own_changes(values.pop("retailers", {}), retailer), *changes]:
        assign(values, path, value)
    return validate(Settings, values)


def _own_changes(tables: Any, retailer: str) -> Iterator[tuple[list[str], Any]]:
    def leaves(path: list[str], value: Any) -> Iterator[tuple[list[str], Any]]:
        if not isinstance(value, dict):
            yield path, value
            return
        for name, own in value.items():
            yield from leaves([*path, name], own)

    if not isinstance(tables, dict) or not all(isinstance(own, dict) for own in tables.values()):
        raise InputError("setting retailers: expected a table for each, as in [retailers.NAME]")
    if common := tables.get(retailer, {}).keys() & _COMMON:
        raise InputError(f"setting retailers.{retailer}.{min(common)}: is the same for all")
    return leaves([], tables.get(retailer, {}))


def _path(name: str) -> list[str]:
    """Only a model's settings lie deeper. Elsewhere a third part is a name, dots and all."""
    return name.split(".", -1 if name.startswith("models.") else 2)


def _read_file(config: str | Path | None) -> dict[str, Any]:
    if config is None and not DEFAULT_FILE.exists():
        return {}
    path = locate(config or DEFAULT_FILE)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or 'not found'}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None


def assign(values: MutableMapping[str, Any], path: list[str], value: Any) -> None:
    for section in path[:-1]:
        if section not in values:
            values[section] = {}
        values = values[section]
        if not isinstance(values, dict):
            raise InputError(f"setting {section} must be a table")
    values[path[-1]] = value
