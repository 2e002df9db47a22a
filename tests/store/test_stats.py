import random
import time

import msgspec
import pytest
from alembic import command
from alembic.config import Config

from nitless.core.finding import Finding
from nitless.core.history import PostedFinding
from nitless.core.pulls import PullRef, RepoRef
from nitless.core.report import CheckResult, Report
from nitless.core.sessions import Session, Speaker
from nitless.store import activity, event_log, findings, sessions, stats
from nitless.store.activity import ActivityFilter
from nitless.store.database import database_url, migrate, new_engine
from nitless.store.reviews import reports, reviews
from nitless.store.spend import DAY, charges
from nitless.store.stats import Totals

ONE, TWO = RepoRef("https://one.example", "acme/app"), RepoRef("https://one.example", "acme/lib")
NAMESAKE = RepoRef("https://two.example", "acme/app")


@pytest.fixture(params=["sqlite", "postgres"])
def empty_db(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    with (engine := new_engine(database_url(url, tmp_path))).begin() as db:
        yield db
    engine.dispose()


@pytest.fixture
def db(empty_db):
    migrate(empty_db)
    return empty_db


def a_finding(name, model=None, **more):
    usual = dict.fromkeys(("file", "title", "category", "failure_scenario", "quote"), "") | {"line": 1, "end_line": 1}
    return Finding(**usual, severity="high", confidence="high", fingerprint=name, model=model, **more)


def figures(db):
    """By model: posted, fixed, dismissed and not posted."""
    by_source = stats.since(db, 0, None).by_source.items()
    return {model: (it.findings, it.fixed, it.dismissed, it.unposted) for (_, model), it in by_source}


def add_review(db, n, repo, at, **more):
    row = dict.fromkeys(("head", "base_branch", "url", "author", "title"), "") | {"site": repo.site, "repo": repo.name}
    db.execute(reviews.insert(), row | {"event_id": n, "number": n, "created_at": at, "state": "complete"} | more)


def add_charge(db, name, repo, at, usd, is_settled=True):
    row = {"id": name, "job": name, "site": repo.site, "repo": repo.name, "model": "m", "attempt": b""}
    db.execute(charges.insert(), row | {"made_at": at, "usd": usd, "is_settled": is_settled})


def test_totals_are_the_same_before_and_after_folding(db):
    dice, now = random.Random(7), time.time()
    first_day, made = int(now // DAY) - 6, []
    for n in range(200):
        repo, ended, wait = dice.choice((ONE, TWO, NAMESAKE)), now - dice.random() * 10 * DAY, dice.choice((5, 45, 900))
        state = dice.choice(("complete", "partial", "failed", "superseded"))
        add_review(db, n, repo, ended - wait, finished_at=ended, state=state, model="m")
        add_charge(db, str(n), repo, ended, 0.25)
        made += [(int(ended // DAY), state, wait)] if repo != NAMESAKE and ended >= first_day * DAY else []
    add_charge(db, "open", ONE, now - 3600, 5, is_settled=False)
    found = [a_finding(name, "m") for name in "abc"]
    findings.add(db, PullRef(ONE, 1), 1, found)
    findings.note_posted(db, PullRef(ONE, 1), [PostedFinding(each, "dismissed") for each in found[:2]])

    before = stats.since(db, first_day, [ONE, TWO])
    stats.aggregate(db, 365)
    db.execute(charges.update().where(charges.c.id == "open").values(usd=1, is_settled=True))
    stats.aggregate(db, 365)
    db.execute(reviews.delete().where(reviews.c.finished_at < now - DAY))
    after = stats.since(db, first_day, [ONE, TWO])

    waits = [wait for _, state, wait in made if state in ("complete", "partial")]
    for found, open_usd in ((before, 5), (after, 1)):
        total = Totals.of(found.by_source.values())
        assert total.reviews == sum(state != "superseded" for _, state, _ in made)
        assert (total.usd, total.dismissed, total.unposted) == (0.25 * len(made) + open_usd, 2, 1)
        assert total.waits == (waits.count(5), 0, waits.count(45), 0, 0, waits.count(900))
        assert total.mean_seconds == pytest.approx(sum(waits) / len(waits))
        for day, totals in found.by_day.items():
            assert totals.failed == sum(each[:2] == (day, "failed") for each in made)
    assert stats.since(db, first_day, []).by_day == {}


def test_a_finding_counts_once_in_its_latest_state_under_the_model_that_wrote_it(db):
    pull, one, two = PullRef(ONE, 1), a_finding("one", "first"), a_finding("two", "second")
    check, secret = a_finding("check", source="check"), a_finding("secret", source="secret")
    findings.add(db, pull, 1, [a_finding("one", "failed"), check])
    db.execute(findings.findings.update().values(found_at=time.time() - 3 * DAY))
    findings.recount(db, ONE, [time.time(), time.time() - 3 * DAY])
    assert figures(db) == {"failed": (0, 0, 0, 1), "": (0, 0, 0, 1)}

    assert findings.add(db, pull, 2, [one, two, check, secret]) == 4
    findings.note_posted(db, pull, [PostedFinding(one, "dismissed"), PostedFinding(two), PostedFinding(secret)])
    findings.note_checks(db, pull, Report(status="complete", findings=(one, check)))
    stats.aggregate(db, 365)
    assert figures(db) == {"first": (1, 0, 1, 0), "second": (1, 0, 0, 0), "": (2, 0, 0, 0)}

    assert findings.add(db, pull, 3, [check]) == 0
    findings.note_posted(db, pull, [PostedFinding(one, "fixed"), PostedFinding(two, "fixed", trusted=False)])
    findings.note_checks(db, pull, Report(status="failed"))
    assert figures(db) == {"first": (1, 1, 0, 0), "second": (1, 0, 0, 0), "": (2, 0, 0, 0)}
    findings.note_checks(db, pull, Report(status="complete", checks=(CheckResult("make", "pass", "pass"),)))
    assert (figures(db)[""], findings.posted_by(db, [1, 2, 3])) == ((2, 1, 0, 0), {2: 4})
    assert [findings.count_since(db, 0)["", state] for state in ("open", "fixed", "dismissed")] == [1, 1, 0]


def test_the_reports_and_dismissals_of_the_first_release_become_records(empty_db):
    db, now, config = empty_db, time.time(), Config(attributes={"connection": empty_db})
    config.set_main_option("script_location", "nitless.store:migrations")
    command.upgrade(config, "chat_gaps")
    one, two, three = (a_finding(name, "b") for name in ("one", "two", "three"))
    stories = (
        ("failed", "run:1", {"findings": [one, a_finding("lost", "b")]}),
        ("complete", "run:2", {"findings": [one, two, three, a_finding("call", source="structure")]}),
        ("complete", "run:3", {"fixed": [one, a_finding("from CI", "ci")], "still_open": [three]}),
        ("complete", None, {"findings": [a_finding("with post off", "c")]}),
    )
    for n, (state, check, report) in enumerate(stories, 1):
        at = now - 100 + 10 * n
        add_review(db, n, ONE, at, number=7, finished_at=at, state=state, check_handle=check, model="c")
        db.execute(reports.insert(), {"review_id": n, "report": msgspec.json.encode(report | {"status": "complete"})})
    for name in ("one", "two", "three", "unknown"):
        row = (f"{PullRef(ONE, 7)} {name}", ONE.site, ONE.name, "c", now - 75)
        db.exec_driver_sql(f"INSERT INTO dismissals VALUES {row}")
    old_totals = (int(now // DAY), ONE.site, ONE.name, "c", 0, 0, 0, 7, 2, 4, 1.5, *[0] * 7)
    db.exec_driver_sql(f"INSERT INTO daily_totals VALUES {old_totals}")

    migrate(db)

    assert figures(db) == {"b": (3, 1, 1, 1), "": (1, 0, 0, 0), "ci": (1, 1, 0, 0), "c": (1, 0, 1, 1)}
    total = Totals.of(stats.since(db, 0, None).by_day.values())
    assert (total.reviews, total.usd, findings.posted_by(db, range(5))) == (4, 1.5, {2: 4})


@pytest.mark.parametrize("gap", [1, 4000])
def test_paging_through_activity_gives_each_visible_item_once_newest_first(db, gap):
    """With a gap between ids, the rows lie in many stretches."""
    for n in range(1, 31):
        repo, title = (ONE, TWO, NAMESAKE)[n % 3], "Save 100%" if n == 12 else "Save 1000"
        add_review(db, n, repo, n, title=title, id=n * gap)
        session = sessions.add(db, Session(repo=repo, title=title, started_by=Speaker("author")))
        sessions.change(db, session.id, created_at=n + 0.2)
        event = {
            "id": n * gap,
            "identity": str(n),
            "received_at": n + 0.4,
            "kind": "commented",
            "number": n,
            "title": title,
        }
        db.execute(event_log.events.insert(), event | {"site": repo.site, "repo": repo.name})
        for listener, reason in (("review", "draft"), ("autofix", "disabled"), ("", "nothing_to_do")):
            event_log.decide(db, n * gap, listener, event_log.Decision(reason))

    def walk(**wanted):
        items, before = [], {}
        while before is not None:
            more, before = activity.page(db, ActivityFilter(before=before, **wanted), 7)
            items += [(item.kind, int(item.it.created_at)) for item in more]
        return items

    def all_about(*numbers):
        return [(kind, n) for n in numbers for kind in ("skip", "skip", "session", "review")]

    assert activity.repositories(db) == {ONE, TWO, NAMESAKE}
    assert walk(visible_repos=[ONE, TWO]) == all_about(*(n for n in range(30, 0, -1) if n % 3 != 2))
    assert walk(visible_repos=[ONE], words="sAVE 100%") == all_about(12)
    assert walk(visible_repos=[ONE], words="draft", number=9) == [("skip", 9)]
    assert walk(visible_repos=[NAMESAKE], states=("complete",), number=2) == [("review", 2)]
    assert walk(visible_repos=[]) == []
