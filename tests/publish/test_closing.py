"""A finding closes on evidence, and is judged again whenever there may be some."""

import json
import re

import pytest

from tests.fakes.model import error, finding, findings
from tests.pull_stories import (
    DIVISION,
    FILLER,
    INDEX,
    LAST,
    MEAN,
    advance_main,
    counts,
    open_pull,
    push,
    stats,
    status,
    thread,
)

SHOP = "def total(prices):\n    return sum(prices)\n"
CHECKOUT = "from shop import total\n\nprint(total([1]))\n"
TAXED = "def total(prices, tax):\n    return sum(prices) * tax\n"
GUARDED = MEAN.replace("    total", "    if not values:\n        return 0\n    total", 1)
PRICING = "import json\n\n\ndef rate(name):\n    return json.load(open(PATH))[name]\n\n\nPATH = 'data/rates.json'\n"
MISSING = finding("pricing.py", 5, "return json.load(open(PATH))[name]", title="The rates file is missing")
RATES = {"data/rates.json": '{"euro": 1.0825}\n'}


def fixed_if_shown(text):
    """A model that calls every open finding fixed once it is shown this text, and otherwise says nothing."""

    def reply(seen):
        names = re.findall(r"^id (\S+) \(open\)", seen.text, re.MULTILINE)
        return json.dumps({"summary": "Rechecked.", "findings": [], "fixed": names if text in seen.text else []})

    return reply


def rebase(pr):
    pr.repo.work.git("rebase", "--quiet", "main")
    pr.push(force=True)


@pytest.fixture
async def missing_rates(gitea, work, model, post):
    pr = open_pull(gitea, work)
    push(pr, {"pricing.py": PRICING})
    model.will(findings(MISSING, summary="Adds pricing."))
    assert (await post(pr, verdicts=True)).verdict == "request_changes"
    model.always(fixed_if_shown("1.0825"))
    return pr


async def test_a_second_call_to_a_removed_function_closes_nothing(gitea, work, post):
    pr = open_pull(gitea, work, {"shop.py": SHOP, "checkout.py": CHECKOUT})
    push(pr, {"shop.py": "RATE = 1\n"})
    await post(pr)
    push(pr, {"checkout.py": CHECKOUT + "print(total([2]))\n"})
    assert ((await post(pr)).verdict, counts(pr)) == ("request_changes", (1, 0, 0))
    push(pr, {"checkout.py": "print(1)\n", "refund.py": CHECKOUT})
    assert ((await post(pr)).verdict, counts(pr)) == ("request_changes", (1, 0, 0))
    push(pr, {"refund.py": None})
    assert ((await post(pr)).verdict, counts(pr)) == ("comment", (0, 1, 0))


async def test_a_decorator_closes_nothing_until_the_model_says_that_it_fits(gitea, work, model, post):
    pr = open_pull(gitea, work, {"shop.py": SHOP, "checkout.py": CHECKOUT})
    push(pr, {"shop.py": TAXED})
    await post(pr)
    model.always(fixed_if_shown("@with_default_tax"))
    push(pr, {"shop.py": f"import functools\n\n\n@functools.cache\n{TAXED}"})
    assert ((await post(pr)).verdict, counts(pr)) == ("request_changes", (1, 0, 0))
    push(pr, {"shop.py": f"from taxes import with_default_tax\n\n\n@with_default_tax\n{TAXED}"})
    assert ((await post(pr)).verdict, counts(pr)) == ("comment", (0, 1, 0))
    assert "print(total([1]))" in model.requests[-1].text


async def test_a_silent_model_closes_nothing(gitea, work, model, post):
    pr = open_pull(gitea, work)
    model.will(findings(DIVISION))
    await post(pr)
    for edited in (MEAN.replace("sum(values)", "sum(values, 0)"), MEAN.replace("len(values)", "len(values)  # Fine")):
        push(pr, {"stats.py": stats(edited, LAST)})
        report = await post(pr)
        assert report.verdict == "request_changes" and "did not say" in report.notices[-1]
    assert ((await post(pr, full=True)).verdict, counts(pr)) == ("request_changes", (1, 0, 0))
    push(pr, {"stats.py": stats(GUARDED, LAST)})
    model.will(fixed_if_shown("if not values"))
    assert ((await post(pr)).verdict, counts(pr)) == ("comment", (0, 1, 0))


async def test_the_notice_of_a_silent_model_counts_only_open_findings(github, work, model, post, start):
    pr = open_pull(github, work)
    model.will(findings(DIVISION, INDEX))
    await post(pr)
    push(pr, {"stats.py": stats(MEAN.replace("sum(values)", "sum(values, 0)"), LAST.replace("len(v", "int(v"))})
    await post(pr)
    for found, left in ((DIVISION, "2 earlier findings"), (INDEX, "1 earlier finding.")):
        assert re.findall("did not say whether this fixes (.{18})", status(pr)) == [left]
        pr.resolve(thread(pr, found))
        await (await start(pr)).refresh()
    assert (counts(pr), "did not say" in status(pr)) == ((0, 0, 2), False)


async def test_moving_a_function_to_another_file_closes_nothing(gitea, work, model, post):
    pr = open_pull(gitea, work)
    model.will(findings(DIVISION))
    await post(pr)
    push(pr, {"stats.py": stats(LAST), "far.py": stats(MEAN)})
    assert [finding.file for finding in (await post(pr)).still_open] == ["far.py"]


async def test_a_thread_resolved_with_a_fix_above_its_line_hides_no_relapse(gitea, work, model, post):
    pr = open_pull(gitea, work)
    model.will(findings(DIVISION))
    await post(pr)
    push(pr, {"stats.py": stats(GUARDED, LAST)})
    pr.resolve(thread(pr, DIVISION))
    await post(pr)
    push(pr, {"stats.py": stats(MEAN, LAST)})
    model.will(findings(DIVISION))
    assert [(await post(pr)).verdict for _ in range(2)] == ["request_changes"] * 2


@pytest.mark.parametrize("how", ["pushed", "rebased", "on the target"])
async def test_the_missing_file_arrives(missing_rates, model, post, how):
    pr = missing_rates
    push(pr, RATES) if how == "pushed" else advance_main(pr, RATES)
    if how == "rebased":
        rebase(pr)
    report = await post(pr, verdicts=True)
    assert (report.verdict, counts(pr), report.usage.calls) == ("comment", (0, 1, 0), 1)
    assert "json.load(open(PATH))" in model.requests[-1].text
    assert {review.verdict for review in pr.reviews() if not review.dismissed} == {"comment"}
    assert how == "pushed" or (report.summary, report.notices) == ("Adds pricing.", ())


async def test_an_unrelated_rebase_is_free_and_a_related_one_is_paid_once(missing_rates, model, post):
    pr = missing_rates
    advance_main(pr, {"far.py": FILLER + "def other(name):\n    return name\n", "README.md": "A file of text.\n"})
    rebase(pr)
    assert (await post(pr)).usage.calls == 0
    advance_main(pr, {"data/rates.json": "{}\n"})
    assert [(await post(pr)).usage.calls for _ in range(2)] == [1, 0]
    rebase(pr)
    assert ([(await post(pr)).usage.calls for _ in range(2)], counts(pr)) == ([1, 0], (1, 0, 0))


async def test_a_recheck_that_fails_is_made_again(missing_rates, model, post):
    advance_main(missing_rates, RATES)
    rebase(missing_rates)
    model.always(error(400))
    assert (await post(missing_rates)).verdict == "request_changes"
    model.always(fixed_if_shown("1.0825"))
    assert (await post(missing_rates)).verdict == "comment"


async def test_a_binary_that_the_finding_names_arrives(gitea, work, model, post):
    pr = open_pull(gitea, work)
    push(pr, {"page.py": "logo = open('logo.png', 'rb')\n"})
    model.will(findings(finding("page.py", 1, "logo = open('logo.png', 'rb')")), fixed_if_shown("This file exists"))
    await post(pr)
    push(pr, {"logo.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"})
    assert (await post(pr)).verdict == "comment"


async def test_a_rebase_on_a_fix_of_the_function_that_is_called(gitea, work, model, post):
    pr = open_pull(gitea, work, {"shop.py": SHOP})
    push(pr, {"checkout.py": "from shop import total\n\nprint(total(None))\n"})
    model.will(findings(finding("checkout.py", 3, "print(total(None))")), fixed_if_shown("prices or ()"))
    await post(pr)
    advance_main(pr, {"shop.py": SHOP.replace("sum(prices)", "sum(prices or ())")})
    rebase(pr)
    assert (await post(pr)).verdict == "comment"


async def test_a_file_with_a_secrets_name_is_only_said_to_exist(gitea, work, model, post):
    pr = open_pull(gitea, work)
    push(pr, {"db.py": "login = open('passwords.txt')\n"})
    model.will(findings(finding("db.py", 1, "login = open('passwords.txt')")), fixed_if_shown("This file exists"))
    await post(pr)
    advance_main(pr, {"passwords.txt": "plain words\n"})
    rebase(pr)
    assert (await post(pr)).verdict == "comment" and "plain words" not in model.requests[-1].text
