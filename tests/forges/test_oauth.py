import secrets

from nitless.core.pulls import RepoRef
from nitless.forges.oauth import OAuthTokens
from nitless.forges.sites import configured_sites


async def test_on_gitea_a_team_that_sees_only_issues_reads_no_code(gitea, http):
    org = f"org{secrets.token_hex(3)}"
    gitea.api("maintainer", "POST", "/orgs", {"username": org})
    for name, is_private in (("private", True), ("public", False)):
        gitea.api("maintainer", "POST", f"/orgs/{org}/repos", {"name": name, "private": is_private})
    for login, unit in (("author", "repo.code"), ("stranger", "repo.issues")):
        team = gitea.api("maintainer", "POST", f"/orgs/{org}/teams", {"name": f"{login}s", "units_map": {unit: "read"}})
        gitea.api("maintainer", "PUT", f"/teams/{team['id']}/members/{login}")
        gitea.api("maintainer", "PUT", f"/teams/{team['id']}/repos/{org}/private")
    (site,) = configured_sites(gitea.env() | {"GITEA_CLIENT_ID": "id", "GITEA_CLIENT_SECRET": "secret"}, http)
    author, stranger = (site.oauth.account(OAuthTokens(gitea.tokens[role])) for role in ("author", "stranger"))

    assert f"{org}/authors" in await author.teams()
    assert [repo for repo in await author.readable() if org in repo.name] == [RepoRef(gitea.url, f"{org}/private")]
    assert [repo for repo in await stranger.readable() if org in repo.name] == []
    for name in ("private", "public"):
        gitea.api("maintainer", "DELETE", f"/repos/{org}/{name}")
