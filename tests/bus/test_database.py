import pytest

from gateway.bus import embedded
from gateway.bus.bus import Bus
from gateway.bus.database import Database, StoreError, statements

FIRST = statements("CREATE TABLE t (a)", "INSERT INTO t VALUES (1)")
SECOND = statements("ALTER TABLE t ADD b DEFAULT 2")


async def test_only_the_missing_migrations_run(tmp_path):
    Database(tmp_path / "f", [FIRST]).close()
    database = Database(tmp_path / "f", [FIRST, SECOND])
    assert await database.read(lambda db: db.execute("SELECT * FROM t").fetchall()) == [(1, 2)]
    database.close()


def test_a_newer_file_is_refused(tmp_path):
    Database(tmp_path / "f", [FIRST, SECOND]).close()
    with pytest.raises(StoreError, match=r"version 2.*upgrade Scoregate"):
        Database(tmp_path / "f", [FIRST])


def test_without_recovery_a_foreign_file_is_refused_by_name(tmp_path):
    (tmp_path / "f").write_text("not a database " * 100)
    with pytest.raises(StoreError, match=str(tmp_path / "f")):
        Database(tmp_path / "f", [FIRST], recover=False)


async def test_a_bus_file_of_version_1_opens_whole(tmp_path):
    old = Database(tmp_path / "bus.sqlite3", embedded.MIGRATIONS[:1])
    insert = "INSERT INTO messages (stream, sent, body) VALUES ('events', 0, x'2a')"
    await old.write(lambda db: db.execute(insert).close())
    old.close()
    bus = Bus(tmp_path, None)
    assert [delivery.body for delivery in await bus.transport.receive("events", 5)] == [b"*"]
    assert await bus.transport.count("calls", 60) == 1
    await bus.close()
