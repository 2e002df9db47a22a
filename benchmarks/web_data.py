"""Made-up records for timing the web app and for taking pictures of it."""

import random
import time
from pathlib import Path

import msgspec

from nitless.core import sessions as log
from nitless.core.change import FileOutcome
from nitless.core.events import Topic
from nitless.core.finding import CodeLocation, Finding
from nitless.core.history import PostedFinding
from nitless.core.pulls import RepoRef
from nitless.core.report import Attempt, CheckResult, DroppedFinding, Report, SentExcerpt
from nitless.store import event_log, findings, reviews, session_log, session_work, sessions
from nitless.store.audit import audit
from nitless.store.spend import DAY, charges
from nitless.store.stats import DAYS_KEPT
from nitless.store.vault import Vault

NAMES = ("billing", "storefront", "gateway", "mobile", "infra", "search")
MODELS = ("example/large-model", "example/large-model", "example/small-model")
PEOPLE = ("author", "maintainer", "contributor")
VERBS = ("Cache", "Retry", "Validate", "Paginate", "Simplify", "Log", "Batch")
THINGS = ("invoice exports", "webhook deliveries", "the address form", "search results", "refund requests", "tax rates")
SKIPS = {"draft": "It is a draft.", "bot_author": "Its author is a bot.", "skip_label": "It has the skip label."}
STATES = {"complete": 88, "partial": 4, "failed": 2, "superseded": 6}
REASONS = {
    "partial": "The cap of $5 was reached with 3 files unread.",
    "failed": "The model's host answered 503 four times.",
    "superseded": "superseded: A newer commit overtook this review.",
}
PRICES = '''"""Prices of an order."""

from decimal import Decimal


def subtotal(order):
    return sum(line.price * line.quantity for line in order.lines)


def total(order):
    net = subtotal(order) - order.discount
    return net + net * order.tax_rate
'''
ANSWER = """Totals are now rounded to the currency's digits.

## What changed

- `total` takes the currency, and **all three callers** pass it.
- A test covers a currency with three digits.

```python
total(order, currency)
```
"""
NEW_PRICES = PRICES.replace("def total(order):", "def total(order, currency):").replace(
    "    return net + net * order.tax_rate\n",
    "    gross = net + subtotal(order) * order.tax_rate\n"
    "    return gross.quantize(Decimal(1).scaleb(-currency.digits))\n",
)


def repositories(site, count):
    return [RepoRef(site, f"example/{NAMES[n % 6]}{f'-{n // 6}' if n >= 6 else ''}") for n in range(count)]


def add_history(db, repos, count, days):
    """`count` reviews, each with two model calls and two events; a fifth as many skips, a tenth as many sessions."""
    dice, now = random.Random(1), time.time()
    times = (now - 900 - dice.random() * days * DAY for _ in range(2 * count))
    times = sorted(dice.sample([at for at in times if at // DAY % 7 not in (2, 3) or dice.random() < 0.25], count))
    rows = {
        table: []
        for table in (event_log.events, event_log.decisions, reviews.reviews, charges, findings.findings, audit)
    }
    for n, at in enumerate(times, 1):
        repo, model, author = repos[int(dice.random() ** 2 * len(repos))], dice.choice(MODELS), dice.choice(PEOPLE)
        place, title = {"site": repo.site, "repo": repo.name}, f"{dice.choice(VERBS)} {dice.choice(THINGS)}"
        state, found = dice.choices(list(STATES), list(STATES.values()))[0], dice.choice((0, 0, 0, 1, 1, 2, 3))
        found, usd, skip = found * (state != "failed"), dice.uniform(0.02, 0.3), dice.choice(list(SKIPS))
        about = place | {"number": n // 3 + 1, "title": title}
        for event_id, reason in ((2 * n, "review_queued"), (2 * n + 1, skip if n % 5 == 0 else "nothing_to_do")):
            event = {"id": event_id, "identity": str(event_id), "received_at": at, "kind": "pull_pushed"}
            rows[event_log.events].append(about | event | {"is_pull": True, "actor": author})
            decided = {"event_id": event_id, "listener": "review", "decided_at": at, "reason": reason}
            rows[event_log.decisions].append(
                decided | {"detail": SKIPS.get(reason, ""), "acted": reason == "review_queued", "is_request": False}
            )
        pull = {"head": f"{dice.getrandbits(160):040x}", "base_branch": "main", "url": str(repo), "author": author}
        ended = {"state": state, "reason": REASONS.get(state), "finished_at": at + dice.lognormvariate(3.6, 0.7)}
        result = {"model": model, "usd": usd, "findings": found}
        rows[reviews.reviews].append(about | pull | ended | result | {"event_id": 2 * n, "created_at": at})
        rows[charges] += (_charge(place, f"review-{n}", p, model, usd / 2, at) for p in ("review", "second look"))
        record = place | {"number": about["number"], "review_id": n, "model": model, "is_whole_check": False}
        for index, outcome in enumerate(dice.choices(("fixed", "dismissed", "open"), (7, 1, 2), k=found)):
            rows[findings.findings].append(record | {"fingerprint": f"{n}-{index}", "state": outcome, "found_at": at})
        if n % 10 == 0:
            rows[audit].append(
                place | {"at": at, "actor": author, "action": "asked", "detail": f"for a review of #{n}"}
            )
            session = log.Session(repo=repo, title=title, started_by=log.Speaker(author), state="closed", usd=usd * 4)
            sessions.change(db, sessions.add(db, session).id, created_at=at, active_at=now)
    for table, values in rows.items():
        db.execute(table.insert(), values)
    for repo in repos:
        recent = (row["found_at"] for row in rows[findings.findings] if row["repo"] == repo.name)
        findings.recount(db, repo, (at for at in recent if at > now - DAYS_KEPT * DAY))


def _charge(place, job, purpose, model, usd, at):
    attempt = Attempt(purpose, model, "ok", round(usd * 290_000), round(usd * 9000), usd=usd, charged=usd, seconds=11.4)
    charge = {"id": f"{job} {purpose}", "job": job, "made_at": at + len(purpose) ** 2 / 8, "model": model, "usd": usd}
    return place | charge | {"is_settled": True, "attempt": msgspec.json.encode(attempt)}


def add_report(db, review_id, repo, base, head, count):
    """Turns a review into one of the change from PRICES to NEW_PRICES."""
    path, shared = "billing/prices.py", {"category": "correctness", "confidence": "high"}
    caller = Finding(
        file="billing/invoices.py",
        line=48,
        end_line=48,
        severity="critical",
        source="structure",
        title="`total` now needs `currency`, but this call does not pass it",
        failure_scenario="Every invoice run raises `TypeError`. This file is not part of the change.",
        quote="    amount = total(order)",
        cause=CodeLocation(path, 10),
        **shared,
    )
    tax = Finding(
        file=path,
        line=12,
        end_line=12,
        severity="high",
        model=MODELS[0],
        title="Tax is charged on the discount too",
        failure_scenario="An order of 100 with a discount of 20 and 10% tax is billed 90, not 88.",
        suggestion="Apply the rate to `net`, as before.",
        quote="    gross = net + subtotal(order) * order.tax_rate",
        replacement="    gross = net + net * order.tax_rate",
        **shared,
    )
    report = Report(
        status="complete",
        verdict="request_changes",
        base=base,
        head=head,
        model=MODELS[0],
        summary="Rounds an order's total to the digits of its currency.",
        host="models.example.com",
        findings=(caller, *[tax] * (count - 1)),
        dropped=(
            DroppedFinding(
                "`digits` may be missing", "refuted", path, 13, "Every currency sets it in its constructor."
            ),
        ),
        files=(FileOutcome(path, "reviewed"), FileOutcome("poetry.lock", "skipped", "lock file")),
        checks=(CheckResult("make test", "pass", "pass", "212 passed in 8.1s"),),
        context=(
            SentExcerpt("diff", path, "modified", 180),
            SentExcerpt("code", "billing/invoices.py", "calls `total`", 420),
        ),
    )
    reviews.save_report(db, review_id, report, with_code=True)
    row = {"repo": repo.name, "title": "Round totals to the currency", "state": "complete", "reason": None}
    row |= {"head": head, "findings": count, "model": MODELS[0]}
    db.execute(reviews.reviews.update().where(reviews.reviews.c.id == review_id).values(row))
    ref = reviews.get(db, review_id).ref
    findings.add(db, ref, review_id, report.findings)
    findings.note_posted(db, ref, map(PostedFinding, report.findings))


def add_session(db, repo, patch, steps=0):
    """One that is at work on its second turn. Its first has `steps` more commands."""
    by, title = log.Speaker("maintainer"), "Totals ignore the currency's digits"
    issue = Topic(repo=repo, number=41, is_pull=False, title=title, url=f"{repo}/issues/41")
    pull = Topic(repo=repo, number=42, is_pull=True, title="Round totals to the currency", url=f"{repo}/pull/42")
    session = log.Session(repo=repo, topic=issue, title=title, started_by=by, owner=by.login, model=MODELS[0])
    session_id = sessions.add(db, msgspec.structs.replace(session, state="working", pull=pull, usd=0.42)).id
    output = "".join(f"tests/test_prices.py::test_case_{n} PASSED\n" for n in range(40))
    feedback = log.Feedback(
        kind="review", is_bot=False, url=pull.url, text="Please add a test for a currency with no digits."
    )
    figures = {"usd": 0.31, "calls": 6, "prompt_tokens": 48_200, "completion_tokens": 1900, "seconds": 74}
    session_log.append(
        db,
        session_id,
        log.SessionStarted(by, title),
        log.PromptQueued(1, log.Prompt(kind="work", text="Fix this, and open a pull request.", speaker=by)),
        log.TurnStarted(1, MODELS[0]),
        *(log.ToolCalled("shell", "pytest -v"), log.ToolReturned("shell", output)) * steps,
        log.ToolCalled("shell", "grep -rn 'def total' billing"),
        log.ToolReturned("shell", "billing/prices.py:10:def total(order):"),
        log.AgentSaid("`total` never rounds, so I will give it the currency."),
        log.DiffChanged(("billing/prices.py",)),
        log.ToolCalled("shell", "pytest -v"),
        log.ToolReturned("shell", output),
        log.BranchPushed("nitless/41-totals", "9f2c1ab47d" * 4, True, by.login),
        log.SessionPullOpened(pull),
        log.TurnEnded(turn=1, outcome="done", message=ANSWER, **figures),
        log.PromptQueued(2, log.Prompt(kind="feedback", text="", speaker=log.Speaker("author"), feedback=feedback)),
        log.TurnStarted(2, MODELS[0]),
        log.ToolCalled("read_file", "tests/test_prices.py"),
    )
    vault = Vault("a key for sample data", Path())
    session_work.take(db, vault, session_id, "nobody")
    session_work.save_work(db, vault, session_id, (), patch, encrypt=False)
    return session_id
