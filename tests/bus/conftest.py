from tests.bus.helpers import backend, every_url, open_bus, redis_url  # noqa: F401
