"""What a data folder holds, in a form that a test can search for a value."""

import sqlite3
from contextlib import closing

from gateway.console.store.packing import unpack
from gateway.console.store.sqlite.schema import FILE_NAME


def everything_in(folder):
    """Every file's bytes, and the JSON of each stored event, which the files hold compressed."""
    kept = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    for path in folder.rglob(FILE_NAME):
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            kept += [unpack(body).encode() for (body,) in db.execute("SELECT body FROM events")]
    return b"".join(kept)
