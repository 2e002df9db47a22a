"""What is kept, and for how long."""

import os
import time

import pytest

from nitless.config.service import ServiceSettings
from nitless.config.settings import Settings
from nitless.core.pulls import RepoRef
from nitless.git.cache import CachedRepo
from nitless.git.repo import Repo
from nitless.service.runtime.repo_caches import RepoCaches
from nitless.store import event_log, reviews
from nitless.store.spend import DAY
from tests.repos import readers_in
from tests.running_service import BUG, FINDS_THE_BUG, hosted, open_bug
from tests.sites import eventually


def test_with_retain_code_off_no_code_outlives_its_job(github, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(github, retain_code=False)
    pr = open_bug(service.watch(hosted(github, work)))
    service.reaches(pr, "complete")
    github.hub.webhooks.flush()

    def files_with_code():
        return [file.name for file in service.data.rglob("*") if file.is_file() and BUG.encode() in file.read_bytes()]

    eventually(lambda: not list(service.data.glob("repositories/*/")))
    eventually(lambda: not files_with_code())
    assert len(pr.inline()) == 1
    assert service.read(reviews.report_of, service.reviews(pr)[0].id).findings[0].title == "Division by zero"


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_code_goes_after_a_month_and_records_after_a_year(request, database, github, work, model, serve):
    model.always(FINDS_THE_BUG)
    url = request.getfixturevalue("postgres").new_database() if database == "postgres" else None
    service = serve(github, database_url=url)
    repo = service.watch(hosted(github, work))
    pulls = {days: open_bug(repo, f"topic{days}") for days in (29, 31, 366)}
    for pr in pulls.values():
        service.reaches(pr, "complete")
    service.terminate()

    def age(db, pr, days):
        then, review = time.time() - days * DAY, service.reviews(pr)[0]
        db.execute(event_log.events.update().where(event_log.events.c.number == pr.number).values(received_at=then))
        db.execute(reviews.reviews.update().where(reviews.of_pull(pr.ref)).values(created_at=then))
        db.execute(reviews.reports.update().where(reviews.reports.c.review_id == review.id).values(code_since=then))

    def quote(pr):
        return service.read(reviews.report_of, service.reviews(pr)[0].id).findings[0].quote

    for days, pr in pulls.items():
        service.write(age, pr, days)
    service.start()

    eventually(lambda: quote(pulls[31]) == "")
    assert quote(pulls[29]) == BUG
    assert service.read(event_log.get, service.reviews(pulls[31])[0].event_id) is None
    assert service.reasons(pulls[31]) == ["review_queued"]
    assert (service.reviews(pulls[366]), service.reasons(pulls[366])) == ([], [])


def test_caches_past_the_limit_go_oldest_first_but_never_one_in_use(tmp_path):
    refs = {days: RepoRef("https://forge.invalid", f"acme/r{days}") for days in (1, 2, 3, 4, 40)}
    folders = {days: CachedRepo(tmp_path, ref, Settings()).repo.folder for days, ref in refs.items()}
    for days, folder in folders.items():
        folder.mkdir()
        (folder / "pack").write_bytes(os.urandom(2**20))
        os.utime(folder, (0, time.time() - days * DAY))

    def left():
        return [days for days, folder in folders.items() if folder.exists()]

    RepoCaches(tmp_path, ServiceSettings()).trim()
    assert left() == [1, 2, 3, 4]

    with (caches := RepoCaches(tmp_path, ServiceSettings(cache_size_mb=2))).using(refs[4]):
        caches.trim()
    assert left() == [1, 4]


def test_the_last_user_of_a_cache_ends_its_git_processes(tmp_path):
    caches, ref = RepoCaches(tmp_path, ServiceSettings()), RepoRef("https://forge.invalid", "acme/app")
    repo = caches.of(ref).repo
    Repo.create(repo.folder)

    with caches.using(ref):
        with caches.using(ref):
            assert repo.commit("main") is None
        assert readers_in(tmp_path)

    assert readers_in(tmp_path) == []


def test_no_git_process_keeps_an_evicted_cache_open(tmp_path):
    caches, ref = RepoCaches(tmp_path, ServiceSettings()), RepoRef("https://forge.invalid", "acme/app")
    repo = caches.of(ref).repo
    Repo.create(repo.folder)
    assert repo.commit("main") is None and readers_in(tmp_path)

    caches.drop(ref)

    assert readers_in(tmp_path) == []
