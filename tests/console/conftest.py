import pytest

from tests.bus.helpers import open_bus, redis_url  # noqa: F401
from tests.console.serving import serving


@pytest.fixture
async def served(tmp_path):
    async with serving(tmp_path) as console:
        yield console
