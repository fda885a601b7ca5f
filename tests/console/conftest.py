from tests.bus.helpers import open_bus, redis_url  # noqa: F401
