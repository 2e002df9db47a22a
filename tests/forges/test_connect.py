import subprocess
import sys

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.core.errors import Forbidden, ForgeError, UsageError
from nitless.core.pulls import PullRef, RepoRef
from nitless.forges.connect import connect, parse_pull_url, parse_repo_url, token_for
from nitless.forges.sites import configured_sites

HUB, OWN = "https://github.com", "https://code.example/git"
ENV = {"GITHUB_TOKEN": "hub-canary", "GITEA_URL": "HTTPS://Code.Example:443/git/ ", "GITEA_TOKEN": "tea-canary\r\n"}


@pytest.mark.parametrize(
    ("url", "kind", "site", "name"),
    [
        ("https://github.com/acme/tool/pull/7", "github", HUB, "acme/tool"),
        (" github.com/acme/tool/pull/7/files?w=1#diff-1\n", "github", HUB, "acme/tool"),
        ("http://me:secret@WWW.GitHub.com/acme/tool.js/pull/7.diff", "github", HUB, "acme/tool.js"),
        ("https://github.com/pull/pull/pull/7/", "github", HUB, "pull/pull"),
        ("https://hub.example:8443/acme/tool/pull/7", "github", "https://hub.example:8443", "acme/tool"),
        ("https://code.example/git/acme/tool/pulls/7/commits", "gitea", OWN, "acme/tool"),
        ("http://[::1]:3000/a/b/acme/tool/pulls/7", "gitea", "http://[::1]:3000/a/b", "acme/tool"),
        ("gitlab.com/acme/team/tool/-/merge_requests/7/diffs#note_1", "gitlab", "https://gitlab.com", "acme/team/tool"),
        ("https://lab.example/acme/tool/merge_requests/7", "gitlab", "https://lab.example", "acme/tool"),
        ("https://bitbucket.org/acme/tool/pull-requests/7/diff", "bitbucket", "https://bitbucket.org", "acme/tool"),
        ("https://bitbucket.org/scm/repos/pull-requests/7", "bitbucket", "https://bitbucket.org", "scm/repos"),
        ("bb.example/b/projects/K/repos/tool/pull-requests/7/overview", "bitbucket", "https://bb.example/b", "K/tool"),
        ("bb.example/users/author/repos/tool/pull-requests/7", "bitbucket", "https://bb.example", "~author/tool"),
    ],
)
def test_a_pull_requests_address_is_understood_as_people_paste_it(url, kind, site, name):
    assert parse_pull_url(url, ENV) == (kind, PullRef(RepoRef(site, name), 7))


@pytest.mark.parametrize(
    "url",
    [
        "",
        "7",
        "https://me:canary@github.com/acme/tool/issues/7",
        "https://github.com/acme/tool/pull/0",
        "https://github.com/acme/tool/pull/" + "9" * 30,
        "https://github.com/acme/../pull/7",
        "https://github.com/acme/tool/pulls/7",
        "https://github.com:port/acme/tool/pull/7",
        "file:///acme/tool/pull/7",
        "https://[/acme/tool/pull/7",
    ],
)
def test_any_other_address_gets_one_line_without_its_password(url):
    with pytest.raises(UsageError, match="Give one") as error:
        parse_pull_url(url, ENV)
    assert "canary" not in str(error.value)


@given(st.lists(st.sampled_from(["github.com", "https://", "/a/b/pull/7", "x.example"]) | st.text(max_size=2)))
def test_no_address_wins_the_token_for_another_host(parts):
    try:
        kind, ref = parse_pull_url("".join(parts), ENV)
    except UsageError:
        return
    assert (token_for(kind, ref.repo.site, ENV) is not None) == (ref.repo.site == HUB)


@pytest.mark.parametrize(
    ("url", "kind", "site"),
    [
        ("git@github.com:acme/tool.git", "github", HUB),
        ("https://me:secret@github.com/acme/tool/tree/main", "github", HUB),
        ("ssh://git@code.example:2222/acme/tool.git", "gitea", OWN),
        ("https://code.example/git/acme/tool.git", "gitea", OWN),
        ("codeberg.org/acme/tool/", "gitea", "https://codeberg.org"),
        ("git@gitlab.com:acme/tool.git", "gitlab", "https://gitlab.com"),
        ("https://gitlab.com/acme/tool/-/tree/main", "gitlab", "https://gitlab.com"),
        ("https://author@bitbucket.org/acme/tool.git", "bitbucket", "https://bitbucket.org"),
        ("ssh://git@bb.example:7999/acme/tool.git", "bitbucket", "https://bb.example"),
        ("https://bb.example/scm/acme/tool.git", "bitbucket", "https://bb.example"),
        ("https://bb.example/projects/acme/repos/tool/browse", "bitbucket", "https://bb.example"),
    ],
)
def test_a_repository_is_found_from_its_page_or_remote(url, kind, site):
    assert parse_repo_url(url, ENV | {"BITBUCKET_URL": "https://bb.example"}) == (kind, RepoRef(site, "acme/tool"))


def test_a_remote_on_an_unknown_server_names_the_variables():
    with pytest.raises(UsageError, match="GITEA_URL"):
        parse_repo_url("git@unknown.example:acme/tool.git", ENV)


def test_a_token_is_only_for_its_own_site():
    enterprise = {"GITHUB_SERVER_URL": "https://hub.example", "GH_TOKEN": "canary"}

    assert (token_for("github", HUB, ENV), token_for("gitea", OWN, ENV)) == ("hub-canary", "tea-canary")
    assert token_for("github", "https://hub.example", enterprise) == "canary"
    assert token_for("github", HUB, enterprise) is None
    assert token_for("gitea", "https://code.example", ENV) is None
    assert token_for("gitea", "https://gitea.com", {"GITEA_TOKEN": "canary"}) is None


def test_a_gitea_runners_github_variables_mean_its_own_site():
    runner = {"GITEA_ACTIONS": "true", "GITHUB_SERVER_URL": OWN, "GITHUB_TOKEN": "canary"}

    assert (token_for("gitea", OWN, runner), token_for("github", HUB, runner)) == ("canary", None)
    assert token_for("gitea", "https://other.example", runner | {"GITEA_URL": "https://other.example"}) is None


async def test_bad_variables_are_named_and_not_shown(http):
    assert [(site.kind, site.url) for site in configured_sites(ENV, http)] == [("github", HUB), ("gitea", OWN)]
    for env, name in [
        ({"GITHUB_TOKEN": "Bearer canary"}, "GITHUB_TOKEN"),
        ({"GITEA_TOKEN": "canary"}, "GITEA_URL"),
        ({"GITEA_TOKEN": "canary", "GITEA_URL": "ftp://canary"}, "GITEA_URL"),
    ]:
        with pytest.raises(UsageError, match=name) as error:
            configured_sites(env, http)
        assert "canary" not in str(error.value)


@pytest.mark.parametrize(
    ("site", "env", "rest", "graphql"),
    [
        (HUB, {}, "https://api.github.com", "https://api.github.com/graphql"),
        ("https://acme.ghe.com", {}, "https://api.acme.ghe.com", "https://api.acme.ghe.com/graphql"),
        ("https://hub.example", {}, "https://hub.example/api/v3", "https://hub.example/api/graphql"),
        (
            "https://hub.example",
            {"GITHUB_API_URL": "https://rest.example/", "GITHUB_GRAPHQL_URL": "https://graph.example/q"},
            "https://rest.example",
            "https://graph.example/q",
        ),
    ],
)
async def test_each_kind_of_github_is_asked_at_its_own_address(site, env, rest, graphql):
    asked = []
    transport = httpx2.MockTransport(lambda request: asked.append(str(request.url)) or httpx2.Response(404))
    async with httpx2.AsyncClient(transport=transport) as http:
        forge = connect("github", site, env | {"GITHUB_SERVER_URL": site, "GITHUB_TOKEN": "ghs_canary"}, http)
        for call in (forge.pull(PullRef(RepoRef(site, "acme/tool"), 7)), forge.me()):
            with pytest.raises(ForgeError):
                await call

    assert asked == [f"{rest}/repos/acme/tool/pulls/7", graphql]


async def test_an_unconfigured_server_gets_no_credentials_and_the_hint_names_it(github, pull_on, http):
    pr = pull_on(github, private=False)
    env = github.app_env() | github.env() | {"GITHUB_SERVER_URL": "", "GITHUB_API_URL": "http://127.0.0.1:1"}
    forge = connect("github", github.url, env, http)

    assert (await forge.source(await forge.pull(pr.ref))).remote.authorization is None
    with pytest.raises(Forbidden, match=f"set GITHUB_SERVER_URL to {github.url} and set GITHUB_TOKEN"):
        await forge.me()


def test_a_review_loads_one_adapter_and_no_cryptography():
    script = f"import sys, nitless.forges.connect as c; c.connect('github', '{HUB}', {{}}, None); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert "nitless.forges.github.forge" in loaded
    assert not {"jwt", "cryptography", "nitless.forges.gitea", "nitless.forges.github.hooks"} & set(loaded)
