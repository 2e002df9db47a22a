import importlib
import pkgutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import nitless.store
from nitless.core.errors import UsageError
from nitless.core.events import PullOpened, Topic, WebhookDelivery
from nitless.core.pulls import RepoRef, User
from nitless.store import event_log
from nitless.store.database import database_url, migrate, new_engine
from nitless.store.schema import metadata
from nitless.store.vault import Vault, stored_secrets
from tests.running_service import FINDS_THE_BUG, SECRET, deployment, hosted, open_bug


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


@pytest.fixture
def db(url, tmp_path):
    engine = new_engine(database_url(url, tmp_path))
    with engine.begin() as connection:
        migrate(connection)
        yield connection
    engine.dispose()


def test_the_migrations_make_exactly_the_tables_that_the_code_declares(db):
    for module in pkgutil.iter_modules(nitless.store.__path__):
        importlib.import_module(f"nitless.store.{module.name}")

    assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_a_database_from_a_newer_release_is_refused(db):
    db.execute(sa.text("INSERT INTO alembic_version VALUES ('later')"))

    with pytest.raises(UsageError, match="A newer nitless"):
        migrate(db)


def test_one_name_on_two_forges_is_two_repositories_and_odd_text_is_stored(db):
    topics = [
        Topic(repo=RepoRef(site, "Acme/API"), number=2**31 - 1, is_pull=True, title="a\0'; --" + "é" * 9000)
        for site in ("https://one.invalid", "https://two.invalid")
    ]
    for topic in topics:
        event = PullOpened(topic=topic, actor=User("author"), head="a" * 40)
        assert event_log.get(db, event_log.add(db, topic.repo.site, WebhookDelivery("same id", event))).event == event

    assert [len(event_log.recent_events(db, topic)) for topic in topics] == [1, 1]


def test_a_stored_secret_is_unreadable_without_its_key(db, tmp_path):
    Vault(None, tmp_path).put(db, "token", "canary-value")

    assert Vault(None, tmp_path).get(db, "token") == "canary-value"
    assert b"canary" not in db.scalar(sa.select(stored_secrets.c.sealed))
    assert (tmp_path / "storage.key").stat().st_mode & 0o777 == 0o600
    with pytest.raises(UsageError, match="another key"):
        Vault("k" * 32, tmp_path).get(db, "token")


def test_a_backup_of_a_running_service_restores_its_history_and_its_queue(
    request, url, github, work, model, serve, tmp_path
):
    model.always(FINDS_THE_BUG)
    service = serve(github, database_url=url, push_quiet_seconds=3600)
    pr = open_bug(service.watch(hosted(github, work)))
    opened = next(event for event in github.events if event.name == "pull_request")
    service.reaches(pr, "complete")
    work.commit({"other.py": "value = 2\n"})
    pr.push()
    service.reaches(pr, "complete", "queued")

    (new_host := tmp_path / "new host").mkdir()
    if url:
        postgres, dump = request.getfixturevalue("postgres"), tmp_path / "nitless.dump"
        subprocess.run([postgres.bin / "pg_dump", "--format=custom", "--file", dump, url], check=True)
        url = postgres.new_database()
        subprocess.run([postgres.bin / "pg_restore", "--dbname", url, dump], check=True)
    else:
        (new_host / "data").mkdir()
        with closing(sqlite3.connect(service.data / "nitless.db")) as live:
            live.execute("VACUUM INTO ?", [str(new_host / "data/nitless.db")])
    service.kill()

    with closing(deployment(new_host, github.env() | model.env(), database_url=url)) as restored:
        restored.start()
        assert restored.send(*opened.signed(SECRET)).status_code == 200
        pr.comment("!review")
        restored.send(*github.events[-1].signed(SECRET))
        restored.reaches(pr, "complete", "complete")
    assert len(pr.inline()) == 1
