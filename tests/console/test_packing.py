import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from gateway.bus.damage import DamagedRow
from gateway.console.bodies import listed
from gateway.console.store import packing
from gateway.console.store.packing import pack, unpack
from gateway.console.store.sqlite.schema import FILE_NAME
from tests.console.serving import recent
from tests.support.stored import everything_in


def test_the_dictionary_that_stored_events_depend_on_is_unchanged():
    assert sha256(packing._DICTIONARY.dict_content).hexdigest()[:16] == "a33d13ea958945cd"


def test_an_older_releases_body_is_read_as_it_is():
    assert unpack('{"id":"é"}') == unpack('{"id":"é"}'.encode()) == '{"id":"é"}'


def test_a_changed_or_missing_byte_never_gives_another_event():
    body = listed(recent("e1", excerpt="Its order left on Monday. é"))
    packed = pack(body)
    assert unpack(packed) == body and len(packed) < len(body) / 3
    for at in range(1, len(packed)):
        for damaged in (packed[:at], packed[:at] + b"\0" + packed[at + 1 :]):
            if damaged != packed:
                with pytest.raises(DamagedRow):
                    unpack(damaged)


async def test_an_event_is_stored_packed_and_served_whole(on_sqlite, tmp_path):
    event = recent("e1", excerpt="a needle " * 50)
    await on_sqlite.add(event)
    assert (await on_sqlite.store.get("e1")).body == listed(event)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        assert db.execute("SELECT body FROM events").fetchall() == [(pack(listed(event)),)]
    assert event.excerpt.encode() in everything_in(tmp_path)
