"""A checker's findings in a whole review: with the model, across pushes, and when the checker does not run."""

from nitless.review import type_checks
from tests.pull_stories import open_pull, push

LIBRARY = "from dataclasses import dataclass\n\n@dataclass\nclass Price:\n    amount: int\n\ndef pay(total: int): ...\n"
USE = "from shop import Price, pay\n\nPrice(1)\npay(1)\n"
EDITED = LIBRARY.replace("amount: int", "amount: int\n    currency: str").replace("total: int", "total: str")
TITLE = "`Price.currency` is now required but is not supplied"


async def test_a_finding_stays_open_until_its_checker_clears_it(github, work, model, post, monkeypatch):
    monkeypatch.setattr(type_checks, "WAIT_SECONDS", 60)
    pr = open_pull(github, work, {"shop.py": LIBRARY, "use.py": USE})
    push(pr, {"shop.py": EDITED})
    report = await post(pr)
    assert [(finding.title, finding.place, finding.source) for finding in report.findings] == [
        (TITLE, "use.py:3", "structure")
    ]
    assert f"use.py:3: {TITLE}" in model.requests[0].text and "use.py:4: Argument" in model.requests[0].text

    push(pr, {"use.py": USE.replace("Price(1)", "Price(1, 'EUR')")})
    report = await post(pr, type_checkers=False)
    assert (len(report.still_open), report.fixed) == (1, ())
    push(pr, {"notes.txt": "More\n"})
    assert [finding.title for finding in (await post(pr)).fixed] == [TITLE]


async def test_a_result_that_comes_after_the_models_first_call_is_reported(github, work, model, post, monkeypatch):
    monkeypatch.setattr(type_checks, "WAIT_SECONDS", 0)
    pr = open_pull(github, work, {"shop.py": LIBRARY, "use.py": USE})
    push(pr, {"shop.py": EDITED})
    report = await post(pr)
    assert TITLE not in model.requests[0].text
    assert [finding.title for finding in report.findings] == [TITLE]
    assert "The model did not see 1 possible type error, such as at use.py:4." in report.notices
