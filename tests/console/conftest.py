import pytest

from tests.bus.helpers import open_bus, redis_url  # noqa: F401
from tests.console.serving import serving
from tests.support.browser import chromium, console_page
from tests.support.postgres import postgres, postgres_url, store_url  # noqa: F401
from tests.support.provider import Provider


@pytest.fixture
async def served(tmp_path, store_url):  # noqa: F811
    """A console, once on each backend."""
    async with serving(tmp_path, store_url=store_url) as console:
        yield console


@pytest.fixture
async def on_sqlite(tmp_path):
    """A console whose store is the SQLite file in `tmp_path`."""
    async with serving(tmp_path) as console:
        yield console


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def page(browser, gateway):
    with console_page(browser, gateway.console) as page:
        yield page
