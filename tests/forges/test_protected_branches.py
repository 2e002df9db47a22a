"""Every forge says whether a branch is protected."""

import pytest

from tests.running_service import hosted, open_bug


@pytest.mark.every_forge
async def test_a_forge_tells_which_branches_are_protected(site, work, forge):
    repo = hosted(site, work)
    for branch in ("fix/a", "fix/b"):
        open_bug(repo, branch)
    if site.kind == "gitea":
        site.api("maintainer", "POST", f"{repo.path}/branch_protections", {"rule_name": "fix/a"})
    else:
        (site.hub.find(repo.name) if site.kind == "github" else repo.stored).protected.append("fix/a")
    assert [await forge.is_protected(repo.ref, branch) for branch in ("fix/a", "fix/b")] == [True, False]
