"""An author and a reviewer take one pull request through five pushes, and use all that can be said to nitless."""

import json
import re

import pytest

from tests.fakes.model import Say, calls, finding
from tests.pull_stories import counts, ours, push, status, thread
from tests.sessions import at, fetched, said
from tests.sites import eventually

CHECKOUT = '''def total(cart):
    """In cents."""
    return sum(item.price * item.count for item in cart)
'''
CHECKOUT_WITH_COUPON = '''import coupons


def total(cart, db=None, code=""):
    """In cents."""
    price = sum(item.price * item.count for item in cart)
    return coupons.apply(coupons.find(db, code), price) if code else price
'''
COUPONS = """def find(db, code):
    coupon = db.execute(f"SELECT * FROM coupons WHERE code = '{code}'").fetchone()
    if coupon is None:
        raise ValueError("This coupon has expired")
    return coupon


def apply(coupon, price):
    if coupon["percent"]:
        return price * (100 - coupon["percent"]) // 100
    return price - coupon["amount"]
"""
SUBTRACTS, STOPS_AT_ZERO = 'return price - coupon["amount"]', 'return max(price - coupon["amount"], 0)'
PASTED, BOUND = """f"SELECT * FROM coupons WHERE code = '{code}'\"""", '"SELECT * FROM coupons WHERE code = ?", [code]'
RECEIPT = 'def saving(cents):\n    return f"You saved ${cents // 100}.{cents % 100}"\n'
RULE = "Prices always round down, in the customer's favour."

SUMMARY = "Checkout now takes a coupon code. A coupon takes a percentage or a fixed amount off the total."
WALKTHROUGH = [
    {
        "file": "coupons.py",
        "group": "Coupons",
        "change": "Looks up a code and works out the reduced price.",
        "check": "Should a customer be able to use one code twice?",
    },
    {"file": "checkout.py", "group": "Coupons", "change": "`total` applies the coupon if a code is given."},
]
NEGATIVE = finding(
    "coupons.py",
    11,
    SUBTRACTS,
    title="A large coupon makes the total negative",
    failure_scenario="A $20 coupon on a $15 cart makes `total` return -500, so the shop owes the customer $5.",
    suggestion="Stop at zero.",
    replacement=f"    {STOPS_AT_ZERO}",
)
ROUNDING = finding(
    "coupons.py",
    10,
    'return price * (100 - coupon["percent"]) // 100',
    title="The reduced price is cut off, not rounded",
    severity="medium",
    failure_scenario="15% off 1,001 cents is 850.85, which is charged as 850 and not 851.",
)
NO_DATABASE = finding(
    "checkout.py",
    4,
    'def total(cart, db=None, code=""):',
    title="A code without a database crashes",
    severity="medium",
    failure_scenario='`total(cart, code="SPRING")` passes `None` to `find`, which raises `AttributeError`.',
)
MESSAGE = finding(
    "coupons.py",
    4,
    'raise ValueError("This coupon has expired")',
    title="An unknown code is called expired",
    severity="low",
    failure_scenario="A customer who mistypes a valid code is told that it has expired.",
)
INJECTION = finding(
    "coupons.py",
    2,
    PASTED,
    title="The coupon code is pasted into SQL",
    category="security",
    failure_scenario="The code `' OR percent = 100 --` finds a coupon that makes any order free.",
)
CENTS = finding(
    "receipt.py",
    2,
    "{cents % 100}",
    title="Cents under ten lose their zero",
    severity="medium",
    failure_scenario="A saving of 305 cents is printed as $3.5.",
)


def reviews(*found, fixed=None, walkthrough=()):
    def reply(seen):
        ids = re.findall(rf"id (\S+) \(open\): .*{fixed['title']}", seen.text) if fixed else []
        return json.dumps({"summary": SUMMARY, "findings": found, "fixed": ids, "walkthrough": walkthrough})

    return reply


def judges(decision, answer, fact=""):
    evidence = [{"file": "coupons.py", "line": 11}] if decision == "hold" else []
    return Say(json.dumps({"answer": answer, "decision": decision, "evidence": evidence, "fact": fact}))


@pytest.mark.every_forge
def test_an_author_and_a_reviewer_over_five_pushes(site, work, model, bubblewrap, serve):
    service = serve(site, fail_on="medium", mode="auto", verdicts=True, auto_approve=True, self_review=False)
    work.commit({"checkout.py": CHECKOUT}, "Add up the cart")
    repo = service.watch(site.create_repo(work))

    def shows(totals, check, verdict=None):
        def seen():
            verdicts = [each.verdict for each in pr.reviews() if each.verdict != "comment" and not each.dismissed]
            return counts(pr), [each.state for each in pr.checks()], verdicts

        service._until(lambda: seen() == (totals, [check], [verdict] if verdict else []), lambda: (seen(), said(pr)))

    def reviewed(state="complete"):
        def seen():
            return [each.state for each in service.reviews(pr) if pr.head.startswith(each.head)]

        service._until(lambda: seen()[-1:] == [state], lambda: service.reviews(pr))

    def say(text, by="maintainer"):
        before = len(said(pr))
        pr.comment(text, by=by)
        return eventually(lambda: said(pr)[before:])[0]

    def ask(text, by="maintainer"):
        return say(f"{at(site)} {text}", by)

    def reopen(found):
        if site.kind == "gitea":  # Only a person can resolve a thread there, and no webhook tells of that either.
            pr.resolve(thread(pr, found), by="author")
            assert "No finding is open" in ask("resolve")
        pr.unresolve(thread(pr, found))
        if site.kind in ("gitea", "gitlab"):  # No webhook tells of it, so it shows at the next dismissal.
            pr.comment(f"{at(site)} dismiss {folded}")

    def argue(found, text, *judgement, by="author"):
        before = len(ours(pr))
        model.will(*judgement)
        pr.reply(thread(pr, found), text, by=by)
        return eventually(lambda: ours(pr)[before:])[0].body

    # The first push: three comments, a folded finding and a walkthrough.
    model.will(reviews(NEGATIVE, ROUNDING, NO_DATABASE, MESSAGE, walkthrough=WALKTHROUGH))
    work.git("switch", "--quiet", "--create", "coupons")
    work.commit({"checkout.py": CHECKOUT_WITH_COUPON, "coupons.py": COUPONS}, "Take coupons at checkout")
    pr = repo.open_pull("coupons", "Take coupons at checkout", "For the spring sale.")
    reviewed()
    shows((4, 0, 0), "failure", "request_changes")
    order = [SUMMARY, NEGATIVE["title"], "1 minor finding", MESSAGE["title"], "Walkthrough", "Look hardest"]
    assert (sorted(order, key=status(pr).index), len(ours(pr))) == (order, 3)

    held = judges("hold", "Nothing compares the coupon with the cart: `total` returns this difference as it is.")
    assert "The finding stands" in argue(NEGATIVE, "I disagree, because small carts cannot use a coupon.", held)
    withdrawn = judges("withdraw", "`//` always rounds down, which is the policy that you describe.", RULE)
    answer = argue(ROUNDING, "I disagree, because our terms promise to round down.", withdrawn)
    assert "I withdraw this finding" in answer and f"/nitless:remember {RULE}" in answer
    shows((3, 0, 1), "failure", "request_changes")
    assert "**Withdrawn.**" in thread(pr, ROUNDING).body
    assert RULE in ask(f"remember {RULE}")

    [folded] = re.findall(r"\(id `(\w+)`\)", status(pr))
    assert "No finding here has the id `0123456789ab`" in ask("dismiss 0123456789ab")
    pr.comment(f"{at(site)} dismiss {folded} The shop shows its own message.")
    shows((2, 0, 2), "failure", "request_changes")
    assert len(model.requests) == 3

    # The second push fixes what was held. The reviewer's dismissal of the rest turns the check green, with no model.
    model.will(reviews(fixed=NEGATIVE))
    push(pr, {"coupons.py": COUPONS.replace(SUBTRACTS, STOPS_AT_ZERO)})
    reviewed()
    assert RULE in model.requests[-1].turns[0][1]
    assert (counts(pr), pr.checks()[-1].state) == ((1, 1, 2), "failure")
    pr.reply(thread(pr, NO_DATABASE), "By design: whoever has a code has a database.")
    shows((0, 1, 3), "success")  # What the author argued away earns no approval, until the reviewer closes it.
    reopen(ROUNDING)
    shows((1, 1, 2), "failure")
    assert "Withdrawn" not in thread(pr, ROUNDING).body
    if site.kind == "gitea":
        pr.reply(thread(pr, ROUNDING), "Not a bug.")
    else:
        pr.resolve(thread(pr, ROUNDING))
    shows((0, 1, 3), "success", "approve")
    assert len(model.requests) == 4

    model.will(reviews(INJECTION))
    assert "Reviewed for `security`: 1 new finding" in ask("review this for security")
    shows((1, 1, 3), "failure", "request_changes")
    assert thread(pr, INJECTION).line == 2

    # Neither a reviewer's one-line fix nor the author's question pushes anything.
    edit = calls("edit_file", path="coupons.py", old_text=PASTED, new_text=BOUND)
    model.will(edit, "Pass the code as a parameter.")
    offer = argue(INJECTION, f"{at(site)} fix", by="maintainer")
    assert BOUND in offer and ("```diff" if site.kind == "gitea" else "```suggestion") in offer
    model.will(edit, "They do with this change.")
    assert f"+    coupon = db.execute({BOUND})" in ask("Do the tests pass?", by="author")
    assert fetched(repo, "coupons").git("rev-parse", "HEAD") == pr.head
    assert "no such command" in say("!stauts")

    # The third push is the agent's, to the author's own branch.
    model.will(edit, "The code is now passed as a parameter.", reviews(fixed=INJECTION))
    assert "to your branch" in ask("fix", by="author")
    assert RULE in model.requests[9].text and INJECTION["title"] in model.requests[9].text
    pr.head = fetched(repo, "coupons").git("rev-parse", "HEAD")
    assert BOUND in (work.path / "coupons.py").read_text() and len(repo.pulls()) == 1
    reviewed()
    shows((0, 2, 3), "success", "approve")

    # The fourth push comes during a pause, so it is neither green nor approved until it is read.
    assert "Paused" in ask("pause", by="author")
    push(pr, {"receipt.py": RECEIPT})
    reviewed("skipped")
    shows((0, 2, 3), "failure")
    assert status(pr).count("/nitless:resume") == 1
    assert len(model.requests) == 12
    receipt = {"file": "receipt.py", "group": "Receipt", "change": "Shows the saving."}
    model.will(reviews(CENTS, walkthrough=[*WALKTHROUGH, receipt]))
    assert "Resumed" in ask("resume", by="author")
    reviewed()
    shows((1, 2, 3), "failure")

    ask("describe", by="author")
    body = repo.pulls()[0].body
    assert body.startswith("For the spring sale.")
    assert all(words in body for words in (SUMMARY, "Looks up a code", "Shows the saving."))

    # The author may close a finding, but that earns no approval, not even after a fifth push.
    assert "Resolved 1 finding" in ask("resolve", by="author")
    shows((0, 2, 4), "success")
    reopen(CENTS)
    shows((1, 2, 3), "failure")
    assert "Resolved 1 finding" in ask("resolve", by="author")
    shows((0, 2, 4), "success")
    model.will(reviews())
    push(pr, {"README.md": "Checkout takes a coupon code.\n"})
    reviewed()
    shows((0, 2, 4), "success")
