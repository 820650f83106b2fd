"""What the readers deliver."""

from dataclasses import dataclass, field

import polars as pl


@dataclass
class Batch:
    rows: pl.DataFrame
    dropped: dict[str, int] = field(default_factory=dict)  # rows by reason

    def drop(self, unwanted: pl.Series, reason: str) -> None:
        if count := int(unwanted.sum()):
            self.rows = self.rows.filter(~unwanted.fill_null(False))
            self.dropped[reason] = self.dropped.get(reason, 0) + count

    def put(self, name: str, values: pl.Series) -> None:
        self.rows = self.rows.with_columns(values.alias(name))

    def conform(self, schema: pl.Schema) -> None:
        self.rows = self.rows.select(
            (pl.col(name) if name in self.rows else pl.lit(None)).cast(dtype).alias(name)
            for name, dtype in schema.items()
        )
