import pytest

from tests.bus.helpers import open_bus, redis_url  # noqa: F401
from tests.console.serving import serving
from tests.support.browser import chromium


@pytest.fixture
async def served(tmp_path):
    async with serving(tmp_path) as console:
        yield console


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser
