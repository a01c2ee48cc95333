"""SQLite, for tables too large to sort or join in memory."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path


@contextmanager
def database(path: Path | None = None) -> Iterator[sqlite3.Connection]:
    """Without a path it is temporary, and has no name. A failing disk raises OSError, as it does for any file."""
    try:
        with closing(sqlite3.connect(path or "")) as db, db:
            db.execute("PRAGMA journal_mode = OFF")
            yield db
    except sqlite3.OperationalError as error:
        code = {"SQLITE_FULL": errno.ENOSPC, "SQLITE_IOERR": errno.EIO, "SQLITE_CANTOPEN": errno.EIO}
        if (number := code.get("_".join(error.sqlite_errorname.split("_")[:2]))) is None:
            raise
        raise OSError(number, str(error), str(path or "in the folder of TMPDIR")) from error
