"""An empty SQLite database that is migrated already. Migrating takes a quarter of a service's start."""

import functools
import tempfile
from pathlib import Path

from dbos import DBOS

from nitless.store.database import database_url, migrate, new_engine


def migrated_sqlite(folder):
    """The URL of the database in a data folder. One that is there already is kept."""
    url = database_url(None, folder)
    if not (file := Path(url.database)).exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.write_bytes(_migrated())
    return url


@functools.cache
def _migrated():
    with tempfile.TemporaryDirectory() as folder:
        engine = new_engine(url := database_url(None, Path(folder)))
        with engine.begin() as db:
            migrate(db)
        engine.dispose()
        DBOS.migrate(str(url))
        assert not Path(f"{url.database}-wal").exists(), "a connection is still open"
        return Path(url.database).read_bytes()
