import pytest

from nitless.core.change import Description, LinkedIssue, Remark
from nitless.core.pulls import Comment, RepoRef, User
from nitless.publish.intent import Discussion
from nitless.publish.issue_links import issue_links
from nitless.review.engine.intent import intent_sections, within_budget
from tests.command import nitless
from tests.fakes.model import finding, findings
from tests.pull_stories import DIVISION, open_pull, ours, push, status, thread

REQUIREMENT = "The median must be offered too."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("See #3. Fixes: #1, #2 and Acme/App#4", {"#1": True, "#2": True, "#4": True, "#3": False}),
        ("closes https://forge.test/acme/app/issues/7#issuecomment-1, GH-7", {"#7": True}),
        ("Resolves [#9](https://forge.test/a/b/c/-/issues/8) for x/y#2", {"a/b/c#8": True, "x/y#2": False}),
        ("https://forge.test.example/a/b/issues/1", {"https://forge.test.example/a/b/issues/1": False}),
        ("<!-- Fixes #1 --> `#2` &#39; #000 #12ab page#3 ../..#4 https://x.test/a/b#5\n```\n#6\n```", {}),
    ],
)
def test_references_to_issues_are_found_with_the_closed_ones_first(text, expected):
    links = issue_links(RepoRef("https://forge.test", "acme/app"), text, ["An earlier squash (#99)"])
    assert [(link.name, link.closes) for link in links] == list(expected.items())


def test_bots_and_bare_commands_are_no_part_of_the_discussion():
    said = [(User("lint[bot]", is_bot=True), "Beep"), (User("ann"), "/nitless:review"), (User("ann"), "On purpose")]
    assert Discussion.of([Comment("1", *each) for each in said], []).remarks == (Remark("ann", "On purpose"),)


def test_long_texts_share_the_budget_and_the_newest_comments_stay():
    issues = (LinkedIssue("#1", "Long", "word " * 9000), LinkedIssue("#2", "Short", REQUIREMENT))
    comments = tuple(Remark("ann", f"number-{n} " * 100) for n in range(40))
    description = Description(issues=issues, comments=comments, commits=("message " * 500,) * 30)
    text = "".join(intent_sections(within_budget(description, 1000)).values())
    assert (len(text) < 4400, REQUIREMENT in text, "number-39" in text, "number-0" in text) == (True, True, True, False)


@pytest.mark.every_forge
async def test_the_model_is_told_what_was_asked_and_said_by_the_team_only(site, work, model, post):
    pr = open_pull(site, work, {"REVIEW.md": "Guard every division."})
    model.will(findings(DIVISION))
    await post(pr)
    assert "`REVIEW.md`: read" in status(pr)
    has_issues = "issues" not in site.lacks
    number = pr.repo.open_issue("Statistics", f"<!-- hidden-text -->{REQUIREMENT}").ref.number if has_issues else 7
    pr.comment("author-text", by="author")
    pr.review(body="review-text", comments=[("stats.py", 30, "inline-text")])
    pr.reply(thread(pr, DIVISION), "By design, callers never pass an empty list.")
    pr.comment("outsider-text", by="stranger")
    work.commit({"NOTES.md": "Notes\n"}, f"Add commit-text\n\nFixes #{number}, #404")
    push(pr, {"report.py": "import stats\n\nprint(stats.mean([1]))\n"})
    unmet = finding("report.py", 1, REQUIREMENT, title="No median", severity="medium")
    model.will(findings(unmet))

    report = await post(pr)

    prompt = model.requests[-1].text
    for text in ("author-text", "review-text", "on stats.py\ninline-text", "commit-text", "Dismissed with: By design"):
        assert prompt.count(text) == 1, text
    assert ("outsider-text" in prompt, "hidden-text" in prompt, REQUIREMENT in prompt) == (False, False, has_issues)
    assert (report.status, any("`#404` was not read" in notice for notice in report.notices)) == ("complete", True)
    if has_issues:
        assert [(each.place, each.rule) for each in report.findings] == [("report.py:3", f"#{number}")]
        assert any("No median" in comment.body for comment in ours(pr))


@pytest.mark.every_forge
async def test_an_issue_elsewhere_is_read_only_if_it_is_public(site, work, model, post):
    pr = open_pull(site, work)
    names = ["maintainer/missing#1"]
    for is_private in () if "issues" in site.lacks else (True, False):
        other = site.create_repo(work, private=is_private)
        names.append(f"{other.name}#{other.open_issue(body=f'private-{is_private}').ref.number}")
    pr.update(body=f"Closes {', '.join(names)}")
    model.will(findings())

    report = await post(pr)

    assert "private-True" not in model.requests[0].text
    assert ("private-False" in model.requests[0].text) == (len(names) > 1)
    assert len({notice.partition(": ")[2] for notice in report.notices}) == 1  # Private and missing look alike.
    assert len(report.notices) == len(names[:2])


async def test_a_confidential_issue_is_not_read(gitlab, work, model, post):
    pr = open_pull(gitlab, work)
    issue = pr.repo.open_issue(body=REQUIREMENT)
    issue.stored.confidential = True
    pr.update(body=f"Closes #{issue.ref.number}")
    model.will(findings())

    report = await post(pr)

    assert (REQUIREMENT in model.requests[0].text, "was not read" in report.notices[0]) == (False, True)


async def test_the_preview_of_a_reviewed_public_pull_request_needs_no_token(github, work, model, post):
    work.commit({"a.py": "a = 1\n"})
    repo = github.create_repo(work, private=False)
    work.commit({"a.py": "a = 2\n"})
    pr = repo.open_pull(body=f"Fixes #{repo.open_issue(body=REQUIREMENT).ref.number}")
    model.will(findings())
    await post(pr)
    pr.comment("author-text", by="author")

    result = nitless("context", pr.url, env=github.env() | {"GITHUB_TOKEN": ""})

    assert (REQUIREMENT in result.stdout, "author-text" in result.stdout) == (True, True), result.stderr
