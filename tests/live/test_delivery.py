"""Real workers, killed and starved, on Redis Streams and on Kafka's protocol."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress

import polars as pl
import pytest
import tomlkit
from confluent_kafka import Producer

import abo
from abo.local_redis import local_redis
from abo_core.errors import LiveError
from abo_core.live.connection import connect
from abo_core.live.kafka import Backlog
from abo_core.live.messages import Message, Queued
from abo_core.live.queues import open_queue
from abo_core.live.state import LiveState
from abo_core.settings import Settings
from abo_core.settings.home import Home
from abo_core.storage.archive import archive_files
from abo_serving.app import create_app
from abo_streaming import spark_job
from abo_streaming.spark_source import QueueSource
from tests.support.live import archived, batch_cosines, stored_cosines
from tests.support.servers import wait_until

ITEMS = [f"p{number}" for number in range(25)]
# A worker that dies halfway through its first batch.
_DYING = """
import os, abo
from abo_core.live.state import LiveState
add = LiveState.add
def add_half(state, events, now, *limits):
    add(state, events[: len(events) // 2], now)
    os.kill(os.getpid(), 9)
LiveState.add = add_half
abo.stream()
"""


@pytest.fixture(params=["redis", "kafka"])
def queue_settings(request, monkeypatch):
    if request.param == "redis":
        yield {"archive_every": "0.3s"}
        return
    cluster = Producer({"test.mock.num.brokers": 3, "log_level": 0})
    brokers = cluster.list_topics(timeout=10).brokers.values()
    servers = ",".join(f"{broker.host}:{broker.port}" for broker in brokers)
    cluster.list_topics("abo-events", timeout=10)
    options = {"session.timeout.ms": "3000", "heartbeat.interval.ms": "500"}
    with ExitStack() as clients:  # a server never closes its own, which would outlive the brokers
        monkeypatch.setattr(
            "abo_core.live.queues.open_queue",
            lambda live: clients.enter_context(closing(open_queue(live))),
        )
        yield {"archive_every": "0.3s", "kafka": servers, "kafka_options": options}


class Shop:
    def __init__(self, folder, live):
        self.settings = Settings(home=folder / "home", live=live)
        self.client, self._rng = create_app(self.settings).test_client(), random.Random(0)
        self._key = {"Authorization": f"Bearer {abo.create_key('test', home=self.settings.home)}"}
        self.state = LiveState(connect(self.settings.live, 30), self.settings.live, "default")
        self.acknowledged = []
        (folder / "abo.toml").write_text(tomlkit.dumps({"home": "home", "live": live}))
        self._folder = folder

    def post(self, count):
        events = [
            {
                "user_id": self._rng.randrange(1, 300),
                "item_id": self._rng.choice(ITEMS),
                "event": self._rng.choice(["view", "cart"]),
                "price": len(self.acknowledged) + number,  # which tells each from all others
            }
            for number in range(count)
        ]
        status = self.client.post("/v1/events", json=events, headers=self._key).status_code
        self.acknowledged += events * (status == 202)
        return status

    @contextmanager
    def worker(self, *words):
        command = [sys.executable, *(words or ("-m", "abo", "stream"))]
        with subprocess.Popen(
            command, cwd=self._folder, start_new_session=True, stdout=subprocess.PIPE
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def has_everything_once(self):
        blank = Queued(*[None] * 9)
        events = [
            blank._replace(shopper=event["user_id"], item_id=event["item_id"], event=event["event"])
            for event in self.acknowledged
        ]
        with suppress(LiveError, FileNotFoundError):
            rows = archived(Home(self.settings.home, "default")).unique()
            is_archived = sorted(rows["price"]) == list(range(len(events)))
            expected = pytest.approx(batch_cosines(events, "weighted"))
            return is_archived and stored_cosines(self.state, ITEMS) == expected
        return False


def test_nothing_acknowledged_is_lost_or_counted_twice(has_redis, queue_settings, tmp_path):
    with ExitStack() as stack:
        url, redis = stack.enter_context(local_redis(tmp_path / "redis"))
        shop = Shop(tmp_path, queue_settings | {"redis": url})
        assert [shop.post(150) for _ in range(3)] == [202] * 3
        with shop.worker("-c", _DYING) as dying:
            assert dying.wait(120) == -signal.SIGKILL
        with closing(open_queue(shop.settings.live)) as queue:
            queue.send([b"\xff not a message", b'{"retailer": "", "events": []}'])
        workers = [stack.enter_context(shop.worker()) for _ in range(2)]
        # One that is still starting would take the outage for a wrong address, and exit.
        assert all(worker.stdout.readline().startswith(b"Taking events") for worker in workers)
        wait_until(shop.has_everything_once, 120)

        assert shop.post(300) == 202
        redis.kill()
        redis.wait()
        assert shop.post(10) == (202 if "kafka" in queue_settings else 503)
        stack.enter_context(local_redis(tmp_path / "redis", int(url.rpartition(":")[2])))
        wait_until(lambda: shop.post(200) == 202)
        workers[0].kill()
        wait_until(shop.has_everything_once, 120)
        wait_until(
            lambda: len(set(connect(shop.settings.live, 5).lrange("abo:rejected", 0, -1))) == 2
        )
        workers[1].terminate()
        assert workers[1].wait(60) == 0
    summary = abo.train(home=tmp_path / "home").summary
    assert summary.events.rows - summary.events.dropped.get("duplicates", 0) == len(
        shop.acknowledged
    )


def test_a_full_queue_answers_429_until_it_is_worked_off(redis_url, queue_settings, tmp_path):
    name = {} if "kafka" in queue_settings else {"name": tmp_path.name}
    shop = Shop(tmp_path, queue_settings | name | {"redis": redis_url, "queue_limit": 3})
    assert [shop.post(1) for _ in range(4)] == [202, 202, 202, 429]
    with shop.worker():
        wait_until(lambda: shop.post(1) == 202, 120)


def test_a_measurement_from_before_a_delivery_does_not_undo_it():
    backlog = Backlog()
    backlog.add(0, 7)
    backlog.add(1, 0)
    backlog.update({0: range(5, 7), 1: range(0), 2: range(3, 4)})
    assert len(backlog) == 5
    backlog.update({0: range(8, 8), 1: range(1), 2: range(4, 4)})
    assert len(backlog) == 1


def test_sparks_source_repeats_a_batch_and_goes_on_from_an_offset(
    redis_url, queue_settings, tmp_path
):
    def prices(rows):
        messages = (Message.model_validate_json(value) for (value,) in rows)
        return sorted(event.price for message in messages for event in message.events)

    name = {} if "kafka" in queue_settings else {"name": tmp_path.name}
    shop = Shop(tmp_path, queue_settings | name | {"redis": redis_url})
    source = QueueSource({"settings": shop.settings.live.model_dump_json()})
    first, restarted = (source.simpleStreamReader(None) for _ in range(2))
    shop.post(250)
    rows, end = first.read(start := first.initialOffset())
    shop.post(50)
    end = json.loads(json.dumps(end))  # as in a checkpoint
    assert prices(rows) == prices(restarted.readBetweenOffsets(start, end)) == list(range(250))
    restarted.commit(end)
    rows, end = restarted.read(end)
    assert (prices(rows), prices(restarted.read(end)[0])) == (list(range(250, 300)), [])


@pytest.mark.long
def test_spark_takes_events(spark, redis_url, tmp_path, monkeypatch):
    shop, stopping = Shop(tmp_path, {"redis": redis_url, "name": tmp_path.name}), threading.Event()
    monkeypatch.setattr(spark_job, "stopping_on_signals", lambda: nullcontext(stopping))
    shop.post(250)
    with ThreadPoolExecutor() as thread:
        done = thread.submit(spark_job.work_on_spark, shop.settings, False, lambda: None)
        try:
            wait_until(
                lambda: done.done() or archive_files(Home(tmp_path / "home", "default")), 240
            )
        finally:
            stopping.set()
        done.result()
    assert shop.has_everything_once()


@pytest.mark.slow
def test_spark_goes_on_from_its_checkpoint(has_redis, java, queue_settings, tmp_path):
    def batches():
        return len(list(tmp_path.glob("home/checkpoints/*/commits/[0-9]*")))

    on_spark = "-m", "abo", "stream", "--engine", "spark"
    with local_redis(tmp_path / "redis") as (url, _):
        shop = Shop(tmp_path, queue_settings | {"redis": url})
        shop.post(250)
        with shop.worker(*on_spark):
            wait_until(lambda: shop.has_everything_once() and batches(), 240)
        shop.post(250)
        with shop.worker(*on_spark) as second:
            wait_until(shop.has_everything_once, 240)
            second.terminate()
            assert second.wait(120) == 0
    rows = archived(Home(tmp_path / "home", "default"))
    assert rows.filter(pl.col("price") < 250).height == 250  # not read again
