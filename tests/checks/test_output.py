import json
from types import SimpleNamespace

import pytest

from nitless.agent.withheld_hunks import without_withheld_hunks
from nitless.checks.line_findings import MAX_FINDINGS
from nitless.checks.output import as_row, parse_output
from nitless.checks.run import run_checks
from nitless.config.layers import RepoFileError, SettingsLayers
from nitless.config.settings import Settings
from nitless.core.change import Revisions
from nitless.core.events import ThreadPosition
from nitless.core.gate import decide, decide_check
from nitless.core.ignore import withheld
from nitless.core.pulls import Comment, User
from nitless.core.reason import Reason
from nitless.core.report import CheckResult, Report
from nitless.core.sessions import Prompt, Speaker
from nitless.policy.autofix import FeedbackInput, InlineFeedback
from nitless.publish.history import PullRecord
from nitless.publish.marker_formats import StatusState
from nitless.publish.plan import ReviewOutcome
from nitless.service.sessions.review_threads import ThreadContext

RUFF = "ruff check --no-cache --select T201"


@pytest.mark.parametrize(
    ("output", "rows"),
    [
        ("\x1b[1m./a.c:3:9:\x1b[0m warning: unused\r\na.c:1:1: note: declared here\r\n", ["a.c:3: warning: unused"]),
        ("    /sandbox/repo/my dir/a_test.go:12: got 1", ["my dir/a_test.go:12: got 1"]),
        ("src/a.ts(4,2): error TS2322: wrong", ["src/a.ts:4: error TS2322: wrong"]),
        ("a.py:2: in total\nStarted at 12:30:45\n", []),
        ('{"runs": [{"results": 1}]}\n{"runs": ' + "[" * 100_000, []),
    ],
    ids=["gcc", "go", "tsc", "none", "bad sarif"],
)
def test_diagnostics_are_read_from_common_forms(output, rows):
    assert [as_row(each) for each in parse_output(output).diagnostics] == rows


@pytest.fixture
def check(work, tmp_path, ruff):
    async def check(base, files, *commands, **settings):
        revisions, settings = (
            Revisions(base, work.commit(files), base),
            Settings(checks=commands, sandbox_tools=(ruff,), **settings),
        )
        return await run_checks(work.repo, revisions, settings, trusted=True, data_folder=tmp_path)

    return check


async def test_only_new_diagnostics_count_in_each_of_ruffs_formats(work, check):
    old = "".join(f"value_{number} = {number}\n" for number in range(20)) + "print(1)\n"
    base = work.commit({"web/old.py": old})
    change = {"web/old.py": None, "web/new.py": f"print(2)\n{old}", "private/a.py": "print('canary')\n"}
    commands = (RUFF, f"{RUFF} --output-format sarif", f"cd web; {RUFF} --output-format concise")

    run = await check(base, change, *commands, ignore=("private/",))

    assert [(each.place, each.quote) for each in run.findings] == [("web/new.py:1", "print(2)")] * 3
    assert ("canary" in str(run), "private" in str(run), run.unsettled) == (False, False, ())


async def test_a_cached_base_keeps_its_warnings_and_a_flood_is_cut(work, check):
    base = work.commit({"a.py": "print(1)\n"})
    command = f"{RUFF} --exit-zero; echo 'a.py:999: no such line'; echo '../../etc/passwd:1: outside'"

    first = await check(base, {"b.py": "print(2)\n"}, command)
    flood = await check(base, {"b.py": "print(2)\n" * 500}, command)

    assert [(each.place, each.severity) for each in first.findings] == [("b.py:1", "low")]
    assert [each.file for each in flood.findings] == ["b.py"] * MAX_FINDINGS
    assert (flood.unsettled, len(flood.notices), len(flood.results[0].output) < 9000) == ((command,), 1, True)


def test_a_broken_check_fails_our_check_whatever_fail_on_is():
    report = Report(status="complete", checks=(CheckResult("make test", "pass", "fail"),))

    assert {decide_check(report, fail_on, accepted=True) for fail_on in (None, "low", "critical")} == {"blocked"}
    assert (decide(report, "critical"), decide(report, None)) == ("blocked", "passed")


def test_a_later_run_that_skips_the_checks_leaves_a_broken_one_failing():
    pull = SimpleNamespace(head="a" * 40, base_branch="main")

    def after(earlier, report):
        record = PullRecord(state=StatusState(checked=earlier))
        return ReviewOutcome(report=report, record=record).checked(pull, record)

    broken = after(None, Report(status="complete", checks=(CheckResult("make", "pass", "fail"),)))
    waiting = after(broken, Report(status="skipped", reason=Reason("daily_cap", "")))
    passing = after(waiting, Report(status="complete", checks=(CheckResult("make", "pass", "pass"),)))

    assert [each.gate for each in (broken, waiting.accept("maintainer"), passing)] == ["blocked", "blocked", "passed"]


def test_a_bad_path_of_a_check_names_its_line():
    with pytest.raises(RepoFileError, match="line 3"):
        SettingsLayers().resolve('[[checks]]\nrun = "make"\npaths = ["./src"]\n')


@pytest.mark.parametrize(("path", "is_shown"), [("private/a.py", False), ("app.py", True)])
def test_a_review_comment_on_an_ignored_file_comes_without_its_lines(path, is_shown):
    hunk, author = "@@ -0,0 +1 @@\n+canary = 1", User("maintainer")
    place = ThreadPosition(first_comment_id="1", path=path, line=1, diff_hunk=hunk)
    thread = ThreadContext(place, (Comment(id="1", author=author, body="Rename <it>"),))
    remark = InlineFeedback(path=path, body="Rename <it>", diff_hunk=hunk)
    feedback = FeedbackInput(kind="review", author=author, remarks=(remark,)).serialised()
    asked = Prompt(kind="fix", text="", speaker=Speaker("maintainer"), thread=place, data=thread.text)
    unattended = Prompt(kind="feedback", text="", speaker=Speaker("maintainer"), data=f"{feedback}\n{feedback}")

    texts = [without_withheld_hunks(prompt, withheld(["private/"])).data for prompt in (asked, unattended)]

    assert [("canary" in text, "Rename" in text) for text in texts] == [(is_shown, True)] * 2
    assert "<" not in texts[1] and json.loads(texts[1].split("\n")[1])["comments"][0]["path"] == path


async def test_an_agents_change_gets_findings_from_a_check_that_needs_no_hidden_file(work, tmp_path, bubblewrap):
    base = work.commit({"a.py": "", "test.pem": "canary\n"})
    revisions = Revisions(base, work.commit({"a.py": "new\n"}), base)
    warn = 'if [ -s a.py ]; then echo "a.py:1: unused $(rev test.pem 2>/dev/null)"; fi'
    settings = Settings(checks=(warn, needy := f"true; {warn}; test -e test.pem"))

    run = await run_checks(work.repo, revisions, settings, trusted=True, data_folder=tmp_path, by_agent=True)

    assert ([each.place for each in run.findings], run.unsettled) == (["a.py:1"], (needy,))
    assert "yranac" not in str(run)
