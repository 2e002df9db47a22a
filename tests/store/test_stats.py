import random
import time

import pytest

from nitless.core.pulls import PullRef, RepoRef
from nitless.core.sessions import Session, Speaker
from nitless.store import activity, event_log, sessions, stats
from nitless.store.activity import ActivityFilter
from nitless.store.database import database_url, migrate, new_engine
from nitless.store.reviews import reviews
from nitless.store.spend import DAY, charges
from nitless.store.stats import Totals

ONE, TWO = RepoRef("https://one.example", "acme/app"), RepoRef("https://one.example", "acme/lib")
NAMESAKE = RepoRef("https://two.example", "acme/app")


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    with (engine := new_engine(database_url(url, tmp_path))).begin() as db:
        migrate(db)
        yield db
    engine.dispose()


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
        add_review(db, n, repo, ended - wait, finished_at=ended, state=state, findings=2, fixed=1, model="m")
        add_charge(db, str(n), repo, ended, 0.25)
        made += [(int(ended // DAY), state, wait)] if repo != NAMESAKE and ended >= first_day * DAY else []
    add_charge(db, "open", ONE, now - 3600, 5, is_settled=False)
    for _ in range(2):
        stats.record_dismissed(db, PullRef(ONE, 1), ["a", "b"], "m")

    before = stats.since(db, first_day, [ONE, TWO])
    stats.aggregate(db, 365)
    db.execute(charges.update().where(charges.c.id == "open").values(usd=1, is_settled=True))
    stats.aggregate(db, 365)
    db.execute(reviews.delete().where(reviews.c.finished_at < now - DAY))
    after = stats.since(db, first_day, [ONE, TWO])

    waits = [wait for _, state, wait in made if state in ("complete", "partial")]
    for found, open_usd in ((before, 5), (after, 1)):
        total = Totals.of(found.by_source.values())
        assert total.reviews == total.fixed == sum(state != "superseded" for _, state, _ in made)
        assert (total.usd, total.dismissed) == (0.25 * len(made) + open_usd, 2)
        assert total.waits == (waits.count(5), 0, waits.count(45), 0, 0, waits.count(900))
        assert total.mean_seconds == pytest.approx(sum(waits) / len(waits))
        for day, totals in found.by_day.items():
            assert totals.failed == sum(each[:2] == (day, "failed") for each in made)
    assert stats.since(db, first_day, []).by_day == {}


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
