import pytest

from abo_core.settings import Settings
from abo_core.stores import open_store


@pytest.fixture
def settings(tmp_path):
    return Settings(home=tmp_path / "home")


@pytest.fixture
def store(settings):
    with open_store(settings) as store:
        yield store
