"""Catch a mistyped operator, where the viewer's own login cannot show the mistake."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from nitless.core.errors import ForgeError, UsageError
from nitless.core.pulls import RepoRef
from nitless.policy.scope import in_scope
from nitless.server.web.request import PageRequest
from nitless.store import sign_ins

_REPOSITORIES_ASKED, _SECONDS = 10, 20


async def refuse_unknown(request: PageRequest, site: str, operators: Sequence[str]) -> None:
    """Each new name must have signed in, or have write access to a repository, unless the viewer vouches for it."""
    if request.viewer.sign_in.site == site or request.input("vouch"):
        return
    policy, forge = (await request.service.repo_config(RepoRef(site, ""))).policy, request.service.forge(site)
    names = [name.removeprefix("@") for name in operators if name not in policy.operators]
    unknown = [name for name in names if not await request.store.read(sign_ins.of_person, site, name)]
    with suppress(ForgeError, TimeoutError):
        async with asyncio.timeout(_SECONDS):
            repos = list(await forge.repositories()) if unknown else []
            repos.sort(key=lambda repo: not in_scope(repo.name, policy.repositories, ()))
            for repo in repos[:_REPOSITORIES_ASKED]:
                unknown = [name for name in unknown if "/" in name or not await forge.can_write(repo, name)]
    if unknown:
        request.asks_to_vouch = True
        raise UsageError(
            f"Nothing was saved: nitless cannot confirm {', '.join(unknown[:10])}. Check the spelling. "
            "For a team, or someone without write access, tick “The names are right”."
        )
