"""A Bigtable instance's CPU load, from Cloud Monitoring."""

import os
import time
from collections import defaultdict
from typing import Any

from google.cloud.monitoring_v3 import MetricServiceClient

from abo_avalanche.rate.controllers import BLIND_AFTER, CpuReading
from abo_core.errors import cloud_errors
from abo_core.stores.bigtable import Table
from abo_core.stores.bigtable.admin import google_client
from abo_core.stores.bigtable.connection import emulator

_PERIODS_ASKED = BLIND_AFTER + 5


class Monitor:
    def __init__(self, table: Table, period: float, address: str | None) -> None:
        self._table, self._period = table, period
        with cloud_errors("Cloud Monitoring"):
            self._client = google_client(MetricServiceClient, address)

    def readings(self) -> dict[str, list[CpuReading]]:
        """Return each cluster's readings, oldest first. They always lag by a few minutes."""
        loads, nodes = self._series("cpu_load"), self._series("node_count")
        return {
            cluster: [
                CpuReading(at, 100 * value.double_value, _nearest(nodes[cluster], at).int64_value)
                for at, value in sorted(points.items())
            ]
            for cluster, points in loads.items()
            if any(value.int64_value for value in nodes.get(cluster, {}).values())
        }

    def busiest(self) -> list[CpuReading]:
        """Return the busiest cluster's readings, as every write is replicated to all clusters."""
        return max(self.readings().values(), key=lambda readings: readings[-1].cpu, default=[])

    def close(self) -> None:
        self._client.transport.close()

    def _series(self, metric: str) -> dict[str, dict[float, Any]]:
        now = time.time()
        request = {
            "name": f"projects/{self._table.project}",
            "filter": f'metric.type = "bigtable.googleapis.com/cluster/{metric}" AND '
            f'resource.labels.instance = "{self._table.instance}"',
            "interval": {
                "start_time": {"seconds": int(now - _PERIODS_ASKED * self._period)},
                "end_time": {"seconds": int(now) + 1},
            },
        }
        by_cluster: dict[str, dict[float, Any]] = defaultdict(dict)
        with cloud_errors("Cloud Monitoring"):
            for series in self._client.list_time_series(request, timeout=10, retry=None):
                for point in series.points:
                    cluster = series.resource.labels["cluster"]
                    by_cluster[cluster][point.interval.end_time.timestamp()] = point.value
        return by_cluster


def open_monitor(table: Table, period: float) -> Monitor | None:
    """Return the table's monitor, or None for an emulated table, which has no metrics."""
    address = os.environ.get("MONITORING_EMULATOR_HOST")
    return None if emulator() and not address else Monitor(table, period, address)


def _nearest(points: dict[float, Any], moment: float) -> Any:
    return points[
        min((at for at in points if points[at].int64_value), key=lambda at: abs(at - moment))
    ]
