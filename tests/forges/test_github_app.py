import asyncio
import time

import pytest

from nitless.core.errors import Forbidden, NotFound, UsageError
from nitless.core.pulls import CheckOutcome, RepoRef, User
from nitless.forges.github.manifest import convert_manifest, manifest, manifest_form_url
from tests.fakes.front import Front, Reply
from tests.fakes.github.state import new_id
from tests.forges.test_contract import fetched_head
from tests.forges.test_contract_sessions import PROPOSAL, push


@pytest.fixture
def site(github):
    return github


@pytest.fixture
def app(github, forge_on):
    return forge_on(github, env=github.app_env())


@pytest.fixture
def let_pass(github, clock):
    def advance(minutes):
        github.hub.ahead = clock.ahead = clock.ahead + minutes * 60

    return advance


def mints(github):
    return sum(call.endswith("/access_tokens") for call in github.calls)


async def test_an_app_works_under_its_own_name_with_one_token(github, app, pr):
    await asyncio.gather(*(app.post_comment(pr.ref, "Hello") for _ in range(5)))
    await app.close_check(pr.ref.repo, await app.open_check(pr.ref.repo, pr.head), CheckOutcome("neutral", "Partial"))

    assert await app.me() == User("nitless[bot]", is_bot=True)
    assert {comment.author for comment in pr.comments()} == {"nitless[bot]"}
    assert [check.state for check in pr.checks()] == ["neutral"]
    assert list(await app.repositories()) == [pr.ref.repo]
    assert mints(github) == 1


async def test_a_token_is_renewed_ahead_of_expiry_for_api_and_git(github, app, pr, work, let_pass):
    pull = await app.pull(pr.ref)
    let_pass(49)
    await app.pull(pr.ref)
    assert mints(github) == 1
    let_pass(2)
    await app.pull(pr.ref)
    assert mints(github) == 2
    let_pass(61)
    assert fetched_head(work, await app.source(pull)) == pr.head


async def test_a_refused_token_is_replaced_once(github, app, pr):
    await app.pull(pr.ref)
    github.fail("POST", "/comments$", 401, message="Bad credentials")
    await app.post_comment(pr.ref, "Once")
    assert (len(pr.comments()), mints(github)) == (1, 2)

    github.fail("POST", "/comments$", 401, times=9, message="Bad credentials")
    with pytest.raises(Forbidden):
        await app.post_comment(pr.ref, "Never")
    assert mints(github) == 3


async def test_a_removed_app_says_so_and_works_again_once_installed_anew(github, app, pr):
    await app.pull(pr.ref)
    github.uninstall()
    with pytest.raises(NotFound, match="not installed"):
        await app.pull(pr.ref)

    github.hub.installations["maintainer"] = new_id()
    assert (await app.pull(pr.ref)).head == pr.head


async def test_a_new_key_needs_no_restart(github, app, pr, let_pass):
    await app.pull(pr.ref)
    github.hub.rotate_app_key()
    let_pass(55)
    with pytest.raises(Forbidden, match="private key"):
        await app.pull(pr.ref)

    github.app_env()
    assert (await app.pull(pr.ref)).head == pr.head


async def test_a_narrow_token_reaches_only_what_was_asked_until_revoked(github, app, pr, work, forge_on):
    other = github.create_repo(work)
    grant = await app.token_issuer.mint([pr.ref.repo], {"pull_requests": "read"})
    narrow = forge_on(github, env=github.env() | {"GITHUB_TOKEN": grant.token})

    assert (grant.repositories, grant.permissions) == ((pr.repo.name,), {"pull_requests": "read"})
    assert grant.token not in repr(grant)
    assert (await narrow.pull(pr.ref)).head == pr.head
    with pytest.raises(Forbidden):
        await narrow.post_comment(pr.ref, "Hello")
    with pytest.raises(NotFound):
        await narrow.recent_pulls(other.ref, 1)
    await app.token_issuer.revoke(grant)
    await app.token_issuer.revoke(grant)
    with pytest.raises(Forbidden, match="expired"):
        await narrow.pull(pr.ref)


async def test_a_narrow_token_is_never_silently_broad(github, app, pr):
    strangers = RepoRef(github.url, f"stranger/{pr.repo.name.partition('/')[2]}")
    for repos, permissions in (
        ([], {"contents": "read"}),
        ([pr.ref.repo], {}),
        ([pr.ref.repo, strangers], {"a": "read"}),
    ):
        with pytest.raises(UsageError):
            await app.token_issuer.mint(repos, permissions)
    with pytest.raises(Forbidden, match="not granted"):
        await app.token_issuer.mint([pr.ref.repo], {"administration": "write"})


async def test_only_deliveries_that_never_arrived_since_then_are_asked_for_again(github, app, pr, let_pass):
    arrived = []
    service = Front(lambda request: arrived.append(request.headers["x-github-delivery"]) or Reply(202))
    pr.repo.add_hook(service.url, "secret")

    def comment(count, failing):
        service.fail("POST", "/", 503, times=failing)
        for _ in range(count):
            pr.comment("Hello")
        github.hub.webhooks.flush()

    comment(1, failing=1)
    let_pass(10)
    comment(102, failing=2)
    resent = await app.redeliver_failed(time.time() + 300)
    github.hub.webhooks.flush()
    service.close()

    assert resent == 2
    assert sorted(arrived) == sorted(event.guid for event in github.events[-102:])
    assert await app.redeliver_failed(time.time() + 300) == 0


async def test_a_manifest_makes_an_app_that_passes_the_doctor_with_read_only_code(github, pr, http, forge_on):
    wanted = manifest("nitless", "https://example.invalid/webhooks/github", "http://127.0.0.1:1/done")
    code = github.manifest_code(wanted)

    made = await convert_manifest(http, github.url, code)
    env = {"GITHUB_SERVER_URL": github.url, "GITHUB_APP_ID": str(made.id)}
    app = forge_on(github, env=env | {"GITHUB_APP_PRIVATE_KEY": made.pem.replace("\n", "\\n")})

    assert wanted["default_permissions"]["contents"] == "read"
    assert made.webhook_secret and "canary" not in repr(made)
    assert [each for each in await app.diagnose(pr.ref.repo) if each.problem] == []
    assert (
        manifest_form_url(github.url, "acme", "a b") == f"{github.url}/organizations/acme/settings/apps/new?state=a+b"
    )
    with pytest.raises(NotFound, match="works once"):
        await convert_manifest(http, github.url, code)


async def test_the_doctor_names_each_thing_that_an_app_lacks(github, app, pr):
    github.hub.app_permissions = {"contents": "read", "pull_requests": "read"}
    github.hub.app_events = ["pull_request"]

    problems = [each.problem for each in await app.diagnose(pr.ref.repo) if each.problem]

    for problem, hint in zip(problems, ("pull-requests: write", "checks: write", "issue_comment"), strict=True):
        assert hint in problem


@pytest.mark.parametrize(
    ("wrong", "hint"),
    [
        ({"GITHUB_APP_PRIVATE_KEY_PATH": "/no/such.pem"}, "Check the path"),
        ({"GITHUB_APP_PRIVATE_KEY_PATH": __file__}, "Use the .pem file"),
        ({"GITHUB_APP_PRIVATE_KEY_PATH": ""}, "Set GITHUB_APP_PRIVATE_KEY_PATH"),
        ({"GITHUB_APP_ID": "1"}, "check GITHUB_APP_ID"),
        ({"GITHUB_APP_INSTALLATION_ID": "first"}, "must be a number"),
    ],
)
async def test_a_wrong_app_setting_gives_a_hint(github, forge_on, wrong, hint):
    with pytest.raises((UsageError, Forbidden), match=hint):
        await forge_on(github, env=github.app_env() | wrong).me()


async def test_an_app_that_cannot_write_code_leaves_pushing_and_polling_to_the_account(github, app, pr, work, forge_on):
    github.hub.app_permissions["contents"] = "read"
    with pytest.raises(Forbidden, match="contents: write"):
        await app.push_target(pr.ref.repo)
    assert app.inbox is None

    both = forge_on(github, env=github.app_env() | github.env("stranger"))
    push(work, target := await both.push_target(pr.ref.repo))
    pull = await both.open_pull(pr.ref.repo, target.repo, **PROPOSAL)

    assert (pull.from_fork, pull.author, await both.inbox.account()) == (True, User("stranger"), User("stranger"))
    assert (await both.me()).is_bot


async def test_an_app_that_can_write_code_pushes_as_itself(app, pr, work):
    push(work, target := await app.push_target(pr.ref.repo))

    assert (await app.open_pull(pr.ref.repo, target.repo, **PROPOSAL)).author == await app.me()
    assert "+nitless[bot]@users.noreply." in (await app.identity(pr.ref.repo, "nitless[bot]")).email
