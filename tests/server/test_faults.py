"""A full database, a stalled forge and a damaged cache."""

import asyncio
import os
import socket
import sqlite3
import threading
import time
from contextlib import closing, contextmanager, suppress

import httpx2
import pytest

from nitless.config.settings import Settings
from nitless.core.errors import GitError
from nitless.core.pulls import Remote, RepoRef
from nitless.git.cache import CachedRepo
from nitless.net import client
from nitless.store import event_log
from nitless.store.database import OUTAGES, database_url, migrate, new_engine
from tests.command import nitless
from tests.running_service import hosted, open_bug
from tests.sites import eventually

REPO = RepoRef("https://forge.invalid", "acme/api")


@contextmanager
def trickling_server():
    """Yields its URL, and an event that is set when its one client has hung up."""
    hung_up = threading.Event()

    def answer():
        with suppress(OSError), listener.accept()[0] as peer:
            peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
            while not hung_up.wait(0.02):
                peer.sendall(b" ")
        hung_up.set()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", hung_up
        hung_up.set()


def test_a_reply_that_trickles_in_is_given_up(monkeypatch):
    async def ask(url):
        async with client.new_client() as http:
            await client.send_in_time(http, http.build_request("GET", url))

    monkeypatch.setattr(client, "REPLY_SECONDS", 0.3)
    with trickling_server() as (url, _), pytest.raises(httpx2.ReadTimeout, match="no whole reply"):
        asyncio.run(ask(url))


def test_a_fetch_that_times_out_leaves_no_process_and_no_partial_pack(tmp_path):
    cache = CachedRepo(tmp_path, REPO, Settings(fetch_timeout_seconds=5))
    (partial := cache.repo.folder / "objects/pack/tmp_pack_1").parent.mkdir(parents=True)
    partial.touch()

    with trickling_server() as (url, hung_up):
        with pytest.raises(GitError, match="took longer"):
            cache.fetch_branch(Remote(url, None), "main")
        assert hung_up.wait(30)
    assert not partial.exists()


def test_the_service_recovers_from_faults_of_its_disk_and_forge(github, work, model, serve):
    service = serve(github, drain_seconds=1)
    repo = service.watch(hosted(github, work))
    cache = CachedRepo(service.data, repo.ref, Settings()).repo.folder
    cache.mkdir()
    (cache / "HEAD").touch()  # What a full disk leaves of the first fetch.
    service.reaches(open_bug(repo, "one"), "complete")
    for file in [file for file in cache.glob("objects/*/*") if file.is_file()]:
        file.unlink()
        file.touch()
    service.reaches(open_bug(repo, "two"), "complete")

    with closing(sqlite3.connect(service.data / "nitless.db", timeout=60)) as db:
        db.execute("BEGIN IMMEDIATE")
        eventually(lambda: service.http.get("/healthz").status_code == 503)
    eventually(service.is_up)

    service.decides(pull := open_bug(repo, "three", draft=True), "draft")
    with github.pausing("GET", r"/info/refs") as reached:
        pull.comment("!review")
        assert reached.wait(60)
        assert service.terminate() == 0
    (service.data / "nitless.db").chmod(0o644)  # As after a restore.
    service.start().reaches(pull, "complete")
    assert {file.stat().st_mode & 0o777 for file in service.data.glob("nitless.db*")} == {0o600}


def test_the_health_probe_fails_on_a_full_database(tmp_path):
    engine = new_engine(database_url(None, tmp_path))
    with engine.connect() as db:
        migrate(db)
        db.exec_driver_sql("PRAGMA max_page_count = 1")  # SQLite raises it to the present size.
        with pytest.raises(OUTAGES, match="full"):
            event_log.probe(db)
    engine.dispose()


def test_the_command_line_evicts_unused_caches(tmp_path):
    old, recent = (CachedRepo(tmp_path, RepoRef(REPO.site, name), Settings()).repo.folder for name in ("a/a", "b/b"))
    for folder, days in ((old, 31), (recent, 29)):
        folder.mkdir()
        os.utime(folder, (time.time() - days * 86_400,) * 2)

    nitless("review", "--help", env={"NITLESS_DATA_DIR": str(tmp_path)})

    assert (old.exists(), recent.exists()) == (False, True)
