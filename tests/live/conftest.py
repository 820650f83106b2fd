from contextlib import closing
from uuid import uuid4

import pytest

import abo
from abo_core.live.connection import connect
from abo_core.live.queues import open_queue
from abo_core.settings import Settings
from abo_serving.app import create_app
from abo_streaming.processor import Processor


@pytest.fixture
def live(redis_url):
    return {"redis": redis_url, "name": uuid4().hex}


@pytest.fixture
def settings(tmp_path, live):
    return Settings(home=tmp_path / "home", live=live)


@pytest.fixture
def redis(settings):
    with connect(settings.live, timeout=30) as client:
        yield client


@pytest.fixture
def client(settings):
    """A client with a key."""
    client = create_app(settings).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = (
        f"Bearer {abo.create_key('test', home=settings.home)}"
    )
    return client


@pytest.fixture
def post(settings, client):
    """Posts, and does a worker's part."""
    with closing(open_queue(settings.live)) as queue, closing(Processor(settings)) as processor:
        queue.receive(0)

        def post(*events):
            assert client.post("/v1/events", json=events).json == {"accepted": len(events)}
            processor.process(queue.receive(1))
            processor.flush()
            queue.acknowledge()

        yield post
