"""Every setting but the input's, with its default and its bounds."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer, PlainValidator

from abo_core.domain.experiments import Experiment
from abo_core.domain.names import DEFAULT_RETAILER, MAX_LIST_LENGTH, Placement
from abo_core.domain.rules import CustomPlacements, Rules, RuleSettings
from abo_core.domain.sections import Duration, Names, Section, Weight
from abo_core.files import locate
from abo_core.settings.input import InputSettings


def _location(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) and not hasattr(value, "fs"):
        raise ValueError("expected a folder, or gs://bucket/folder")
    return locate(str(value))


Location = Annotated[Path, PlainValidator(_location), PlainSerializer(str, when_used="json")]


class LearningSettings(Section):
    enabled: bool = True
    reranker: bool | None = None  # by default, where it wins
    every_days: int = Field(7, ge=1)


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
    # What each part counts in the weighted sum. Setting any of them switches learning off.
    neighbour_weight: Weight = 0.3
    factor_weight: Weight = 0.15
    list_weight: Weight = 1
    repeat_weight: Weight = 0.45

    @property
    def sets_weights(self) -> bool:
        return any(name.endswith("_weight") for name in self.model_fields_set)


class ShopperSettings(Section):
    enabled: bool = True
    history_days: int = Field(365, ge=1, le=3650)  # for purchases; never less than the window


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


class TrackingSettings(Section):
    attribution_window: Duration = timedelta(days=7)
    events_per_client: int = Field(10_000, ge=1)  # a day, from one address to one worker
    explore: bool = True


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
    proxies: int | None = Field(None, ge=0, le=10)  # that add a client to X-Forwarded-For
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
    placements: CustomPlacements = {}
    experiment: Experiment | None = None
    sessions: SessionSettings = SessionSettings()
    shoppers: ShopperSettings = ShopperSettings()
    live: LiveSettings = LiveSettings()
    tracking: TrackingSettings = TrackingSettings()
    engine: EngineSettings = EngineSettings()
    bigquery: BigQuerySettings = BigQuerySettings()
    bigtable: BigtableSettings = BigtableSettings()
    publish: PublishSettings = PublishSettings()
    serve: ServeSettings = ServeSettings()
