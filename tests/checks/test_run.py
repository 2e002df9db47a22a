import pytest

from nitless.checks.run import run_checks
from nitless.config.settings import Settings
from nitless.core.change import Revisions
from nitless.core.errors import UsageError
from nitless.core.secrets import remembering
from tests.sandboxes import Listener

pytestmark = pytest.mark.usefixtures("bubblewrap")

GREEN, RED = {"test.sh": "echo all good\n"}, {"test.sh": "echo 1 test failed; exit 1\n"}


@pytest.fixture
def compare(work, tmp_path):
    async def compare(before, after, trusted=True, base=None, by_agent=False, **settings):
        base, head = base or work.commit(before), work.commit(after)
        settings = Settings(**{"checks": ("sh test.sh",)} | settings)
        revisions = Revisions(base, head, base)
        run = await run_checks(work.repo, revisions, settings, trusted=trusted, data_folder=tmp_path, by_agent=by_agent)
        return run.results

    return compare


@pytest.fixture
async def index():
    """A listed host. Each run that calls it is counted."""
    async with Listener() as listener:
        listener.call = f"curl -fsS --noproxy '' {listener.url}"
        listener.settings = {"sandbox_hosts": (listener.url,)}
        yield listener


def states(results):
    return [(result.base, result.head) for result in results]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (GREEN, GREEN, ("pass", "pass")),
        (GREEN, RED, ("pass", "fail")),
        (RED, RED, ("fail", "fail")),
        (RED, GREEN, ("fail", "pass")),
    ],
)
async def test_base_and_head_are_told_apart(compare, before, after, expected):
    results = await compare(before, after)

    assert states(results) == [expected]
    assert results[0].output == ("all good\n" if after is GREEN else "1 test failed\n")


async def test_setup_serves_all_checks_and_one_failure_hides_no_other(compare):
    checks = ("false\r\ntrue", "test -f built", " ", "sh test.sh")

    assert states(await compare(GREEN, RED, setup="touch built", checks=checks)) == [
        ("fail", "fail"),
        ("pass", "pass"),
        ("pass", "fail"),
    ]


async def test_the_base_runs_once_for_each_commit(compare, work, index):
    base = work.commit({"test.sh": f"{index.call}/base"})
    for number in range(2):
        await compare(None, {"test.sh": f"{index.call}/head{number}"}, base=base, **index.settings)

    assert sorted(request.split()[1] for request in index.heard) == ["/base", "/head0", "/head1"]


async def test_a_remembered_pass_is_no_ground_for_blame(compare, work, index):
    base = work.commit({"test.sh": index.call})
    await compare(None, {"a": "1"}, base=base, **index.settings)
    index.reply = b"HTTP/1.1 404 Gone\r\n\r\n"

    assert states(await compare(None, {"a": "2"}, base=base, **index.settings)) == [("fail", "fail")]


async def test_a_base_that_failed_once_does_not_excuse_a_later_change(compare, work, index):
    index.first_reply = b"HTTP/1.1 500 Oops\r\n\r\n"
    base = work.commit({"test.sh": index.call})
    assert states(await compare(None, GREEN, base=base, **index.settings)) == [("fail", "pass")]

    assert states(await compare(None, RED, base=base, **index.settings)) == [("pass", "fail")]


@pytest.mark.parametrize("place", ["checks", "setup"])
async def test_a_failure_that_does_not_repeat_is_not_blamed(compare, index, place):
    index.first_reply = b"HTTP/1.1 500 Oops\r\n\r\n"
    settings = {"setup": "sh test.sh", "checks": ("true",)} if place == "setup" else {}

    (result,) = await compare(GREEN, {"test.sh": index.call}, **index.settings, **settings)

    assert (result.base, result.head, "flaky" in result.output) == ("pass", "pass", place == "checks")


async def test_a_check_that_fixes_what_it_finds_still_fails(compare):
    formatter = {"test.sh": "test -f formatted || { touch formatted; exit 1; }"}

    assert states(await compare(GREEN, formatter)) == [("pass", "fail")]


async def test_a_hang_is_the_changes_fault(compare):
    (result,) = await compare(GREEN, {"test.sh": "sleep 100"}, check_timeout_seconds=5)

    assert (result.base, result.head, "ran for more than" in result.output) == ("pass", "fail", True)


async def test_a_change_that_breaks_setup_is_blamed_for_that(compare):
    results = await compare(GREEN, RED, setup="sh test.sh", checks=("true", "echo more"))

    assert [(result.command, result.base, result.head) for result in results] == [("sh test.sh", "pass", "fail")]


async def test_a_broken_environment_is_an_error_that_gives_a_hint(compare, index):
    missing = await compare(GREEN, {"a": "1"}, checks=("no-such-tool",))
    offline = await compare(GREEN, {"a": "2"}, setup=index.call, sandbox_hosts=("pypi.invalid",))
    huge = await compare(GREEN, {"big": bytes(2**21)}, max_repository_mb=1)

    assert states(missing + offline + huge) == [("error", "error"), ("error", "error"), ("pass", "error")]
    assert "Install it in `setup`" in missing[0].output
    assert f"127.0.0.1:{index.port} is not in sandbox_hosts" in offline[0].output


async def test_with_no_sandbox_nothing_runs_on_the_host(compare, tmp_path):
    checks = (f"touch {tmp_path}/marker",)
    results = await compare(GREEN, RED, checks=checks, sandbox="none") + await compare({}, {}, False, checks=checks)

    assert states(results) == [("not_run", "not_run")] * 2
    assert "trust_shared_kernel" in results[1].output
    assert not (tmp_path / "marker").exists()


async def test_a_check_has_no_route_to_the_forge_or_the_model(compare, index):
    look = 'env | grep -i token; curl -s "$http_proxy/model/v1/chat/completions" "$http_proxy/forge/api/user"'
    (result,) = await compare({}, {}, checks=(f"set +e; {look}",), **index.settings)

    assert result.output.count('{"message":"nitless: This job has no such route."') == 2
    assert "dummy" not in result.output


async def test_a_bad_host_entry_is_a_usage_error(compare):
    with pytest.raises(UsageError, match="sandbox_hosts"):
        await compare(GREEN, GREEN, sandbox_hosts=("*",))


async def test_a_check_reads_hidden_files_but_its_output_does_not_show_them(compare):
    files = {".env": "CITY=Leeds\nDB_PASSWORD=Autumn2031\n", "private/a.csv": "canary,York\n"}
    script = 'cut -d= -f2 .env; cat -n private/*; . ./.env; echo "login with $DB_PASSWORD failed"\n'
    with remembering():
        [result] = await compare(files | GREEN, {"test.sh": script}, ignore=("private/",))

    shown = ["[withheld]", "[withheld]", "1", "[withheld]", "login", "with", "[secret]", "failed"]
    assert (result.head, result.output.split()) == ("pass", shown)


async def test_an_agents_code_is_judged_with_hidden_files_but_its_output_comes_from_a_run_without(compare):
    show = "(cat vendor/lib.sh; git show HEAD:vendor/lib.sh) 2>/dev/null | rev; git status -s"
    checks = ("sh test.sh", ". vendor/lib.sh; sh test.sh", "sh needs.sh", f"set +e; {show}")
    before = GREEN | {"vendor/lib.sh": "name=canary\n", "needs.sh": "true\n"}
    after = {"test.sh": f"{show}; echo 1 test failed; exit 1\n", "needs.sh": "! rev vendor/lib.sh\n"}

    results = await compare(before, after, checks=checks, ignore=("vendor/",), by_agent=True)

    assert states(results) == [("pass", "fail")] * 3 + [("pass", "pass")]
    assert "yranac" not in str(results) and " D " not in results[0].output and "1 test failed" in results[0].output
    assert "vendor/lib.sh" in results[1].output and "The base does not pass without them" in results[1].output
    assert "It passes without them" in results[2].output


async def test_an_agents_code_runs_again_only_for_output_that_hidden_files_could_be_in(compare, index):
    settings = {"checks": (f"{index.call} >/dev/null; sh test.sh",), "by_agent": True, **index.settings}
    [plain] = await compare(RED, {}, **settings)
    [passing] = await compare({"test.sh": "rev test.pem\n", "test.pem": "canary\n"}, {}, **settings)

    assert (plain.output.strip(), passing.output, len(index.heard)) == ("1 test failed", "", 4)
