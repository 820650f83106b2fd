import shutil
from uuid import uuid4

import pytest

import abo
from abo.local_redis import local_redis
from abo_core.live.connection import connect
from abo_core.settings import Settings
from abo_serving.app import create_app
from tests.support.services import require


@pytest.fixture(scope="session")
def has_redis():
    require(shutil.which("redis-server"), "redis-server")


@pytest.fixture(scope="session")
def redis_url(has_redis, tmp_path_factory):
    with local_redis(tmp_path_factory.mktemp("redis")) as (url, _):
        yield url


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
def client(settings, monkeypatch):
    """With a key. Its lookups wait for Redis as long as a busy machine needs, and never lag."""
    monkeypatch.setattr("abo_core.live.layer.REDIS_SECONDS", 10)
    monkeypatch.setattr("abo_core.live.layer._SYNC_SECONDS", 0)
    client = create_app(settings).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = (
        f"Bearer {abo.create_key('test', home=settings.home)}"
    )
    return client
