import pytest

import abo
from abo_core.settings import Settings
from abo_serving.app import create_app


class Shop:
    """A home, with a client that holds a key to it."""

    def __init__(self, home, settings_file=None, **settings):
        self.home = home
        self.client = create_app(Settings(home=home, **settings), None, settings_file).test_client()
        key = abo.create_key(f"key{len(abo.list_keys(home=home))}", home=home)
        self.client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {key}"

    def get(self, item_id=None, **options):
        return self.client.get("/v1/recommendations", query_string={"item_id": item_id} | options)

    def ids(self, item_id=None, **options):
        response = self.get(item_id, **options)
        assert response.status_code == 200, response.json
        return [item["item_id"] for item in response.json["items"]]

    def post(self, *items):
        response = self.client.post("/v1/items", json=items)
        assert response.status_code == 202, response.json


@pytest.fixture(scope="session")
def open_shop():
    return Shop
