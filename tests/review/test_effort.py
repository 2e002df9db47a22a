"""How many requests a review makes, and what each is for."""

from tests.fakes.model import calls, error, finding, findings
from tests.review.test_pipeline import BUG, NIT, reasons, review, rulings, titles

__all__ = ["review"]


async def test_by_default_only_a_finding_that_would_block_gets_a_second_look(review, model):
    model.always(lambda seen: rulings("stands") if "Candidate findings" in seen.text else findings(BUG, NIT))

    async def verified(**settings):
        model.requests.clear()
        await review(**{"verify": None} | settings)
        candidates = "".join(seen.text.partition("Candidate findings")[2] for seen in model.requests)
        return [each["title"] for each in (BUG, NIT) if each["title"] in candidates]

    assert await verified() == await verified(fail_on="critical") == []
    assert await verified(fail_on="high") == await verified(verdicts=True) == [BUG["title"]]
    assert await verified(fail_on="high", verify=False) == []
    assert await verified(fail_on="high", effort="quick") == []
    assert len(model.requests) == 1 and not model.requests[0].tools


async def test_the_default_allows_six_rounds_of_look_ups(review, model):
    model.will(*[calls("read_file", path="report.py")] * 6, findings(BUG))
    report = await review()
    assert (report.status, titles(report), len(model.requests[-1].tool_results)) == ("complete", [BUG["title"]], 6)


async def test_a_deep_review_merges_two_independent_passes_by_two_models(review, model):
    reworded = BUG | {"line": 1, "end_line": 1, "quote": "def mean(values):", "title": "An empty list crashes"}
    model.will(
        findings(BUG), findings(reworded | {"severity": "medium"}, NIT), rulings("stands", "duplicate", "stands")
    )

    report = await review(effort="deep", second_model="other")

    assert [attempt.model for attempt in report.usage.attempts] == ["m", "other", "m"]
    assert [found.model for found in report.findings] == ["m", "other"]
    assert BUG["title"] not in model.requests[1].text
    assert (titles(report), reasons(report)) == ([BUG["title"], NIT["title"]], ["duplicate"])


async def test_a_second_pass_that_fails_or_passes_the_cap_leaves_the_first(review, model):
    model.will(findings(BUG))
    model.always(error(400))
    report = await review(effort="deep")
    assert (report.status, titles(report), report.files[0].state) == ("partial", [BUG["title"]], "reviewed")
    assert "second pass" in report.reason.message

    model.cost = 0.6
    model.always(findings(BUG))
    report = await review(effort="deep", max_cost_usd=1)
    assert (report.status, titles(report), report.usage.usd) == ("partial", [BUG["title"]], 0.6)


async def test_one_request_sees_both_sides_of_a_defect_that_lies_between_parts(review, model):
    producer, consumer = 'send({"delay_ms": 5000})', 'sleepSeconds(job["delayMs"])'
    edit = {f"d{n}/m.py": "".join(f"value_{n}_{row} = compute({row})\n" for row in range(150)) for n in range(3)}
    edit["d0/m.py"] += f"{producer}\n"
    edit["d2/m.py"] += f"{consumer}\n"
    bug = finding("d2/m.py", 151, consumer, title="Milliseconds are taken for seconds")
    model.always(
        lambda seen: findings(bug, summary="All.") if producer in seen.text and consumer in seen.text else findings()
    )

    report = await review(edit=edit, context_budget_tokens=2000)

    assert (report.status, titles(report), report.summary) == ("complete", [bug["title"]], "All.")
    assert len(model.requests) == 4
