"""Setting each cluster's number of nodes from its CPU load.

A load fills the cluster up to `CPU_LIMIT` and no further, so only lookups make it grow. They are
kept well below that, or a load would have no room.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from google.cloud.bigtable_admin_v2 import BigtableInstanceAdminClient

from abo_avalanche.rate.controllers import BLIND_AFTER, CPU_LIMIT, CpuReading
from abo_avalanche.rate.monitoring import Monitor, open_monitor
from abo_core.compute.signals import stopping_on_signals
from abo_core.errors import AboError, InputError, cloud_errors
from abo_core.settings import BigtableSettings
from abo_core.stores.bigtable import BigtableStore
from abo_core.stores.bigtable.admin import google_client
from abo_core.stores.bigtable.connection import emulator

AIM, URGENT_ABOVE, IDLE_BELOW = 25, 60, 20  # percent
SUSTAINED = 8  # readings; a load backs off sooner
# In periods, which are minutes. Google allows a project 500 changes a day.
BETWEEN_CHANGES, SETTLING = 10, 20


def wanted_nodes(
    nodes: int, readings: Sequence[CpuReading], quiet_for: float, limits: BigtableSettings
) -> int:
    """Return how many nodes a cluster should have, `quiet_for` periods after its last change."""
    recent = [reading.cpu for reading in readings if reading.nodes == nodes][-SUSTAINED:]
    wanted = nodes
    if recent and recent[-1] > URGENT_ABOVE:
        wanted = min(math.ceil(nodes * recent[-1] / AIM), 2 * nodes)
    elif len(recent) == SUSTAINED and min(recent) > CPU_LIMIT and quiet_for >= SETTLING:
        wanted = math.ceil(nodes * min(recent) / AIM)
    elif len(recent) == SUSTAINED and max(recent) < IDLE_BELOW:
        wanted = math.ceil(nodes * max(recent) / AIM)
    wanted = min(max(wanted, limits.min_nodes), limits.max_nodes)
    return max(wanted, nodes - max(1, nodes // 10))  # tablets need time to move


def keep_resizing(
    store: BigtableStore, limits: BigtableSettings, once: bool, say: Callable[[str], None]
) -> None:
    if limits.min_nodes > limits.max_nodes:
        raise InputError("setting bigtable.min_nodes is above bigtable.max_nodes")
    if (monitor := open_monitor(store.table, limits.reading_seconds)) is None:
        raise InputError("an emulated table has no CPU load to resize by")
    with cloud_errors(str(store.table)):
        client = google_client(BigtableInstanceAdminClient, emulator())
    with closing(monitor), client, stopping_on_signals() as stopping:
        _resize(store, monitor, client, limits, say)  # a wrong set-up fails here
        while not once and not stopping.wait(limits.reading_seconds):
            try:
                _resize(store, monitor, client, limits, say)
            except AboError as error:
                say(f"Not resized: {error}")


def _resize(
    store: BigtableStore,
    monitor: Monitor,
    client: Any,
    limits: BigtableSettings,
    say: Callable[[str], None],
) -> None:
    with cloud_errors(str(store.table)):
        clusters = client.list_clusters(parent=store.table.instance_path, timeout=20).clusters
    readings, period, now = monitor.readings(), limits.reading_seconds, time.time()
    for cluster in clusters:
        name, nodes = cluster.name.rpartition("/")[2], cluster.serve_nodes
        if "cluster_autoscaling_config" in cluster.cluster_config:
            raise InputError(f"cluster {name} has autoscaling on, which ignores a number of nodes")
        # The time of the last change is in the table, so a restart or a second resizer honours it.
        revision, changed_at = store.read_record(f"resized/{name}") or (0, b"0")
        quiet_for = (now - float(changed_at)) / period
        cluster_readings = readings.get(name, [])
        is_current = cluster_readings and now - cluster_readings[-1].time <= BLIND_AFTER * period
        wanted = wanted_nodes(nodes, cluster_readings if is_current else [], quiet_for, limits)
        may_change = quiet_for >= BETWEEN_CHANGES * math.ceil(len(clusters) / 3)
        if wanted == nodes or not may_change:
            continue
        if store.replace_record(f"resized/{name}", revision, str(now).encode()):
            change = {"name": cluster.name, "serve_nodes": wanted}
            with cloud_errors(f"cluster {name}"):
                client.partial_update_cluster(
                    cluster=change, update_mask={"paths": ["serve_nodes"]}, timeout=20, retry=None
                )
            say(f"Resizing cluster {name} from {nodes} to {wanted} nodes.")
