"""What each step of the set-up shows."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.responses import Response

from nitless.core.errors import ForgeError, NitlessError, UsageError
from nitless.core.pulls import Pull, RepoRef
from nitless.forges.connect import site_for
from nitless.forges.kinds import KINDS
from nitless.forges.oauth import provider_of
from nitless.llm.endpoint import VENDORS, choose_endpoint
from nitless.policy.scope import in_scope
from nitless.policy.triggers import RepoConfig
from nitless.server.web import stored_env
from nitless.server.web.request import Handler, PageRequest, not_found
from nitless.server.web.settings import chosen_site
from nitless.server.web.sign_in import callback_url
from nitless.store import reviews

TemplateValues = dict[str, object]

_BEFORE_A_FORGE = ("forge", "model")
_REPOS_TO_SUGGEST_FROM = 8


async def begin(visit: PageRequest) -> Response:
    site = chosen_site(visit)
    done = await _progress(visit, site, await visit.service.rules(RepoRef(site, "")))
    return visit.go(f"/setup/{next((step for step in STEPS if not done[step]), 'forge')}", site=site)


async def show(visit: PageRequest, step: str = "", problem: str = "") -> Response:
    service, site, step = visit.service, chosen_site(visit), step or visit.request.path_params["step"]
    if step not in STEPS:
        raise not_found()
    if not site and step not in _BEFORE_A_FORGE:
        return visit.go("/setup/forge")
    rules, status = await service.rules(RepoRef(site, "")), 400 if problem else 200
    try:
        facts = await STEPS[step][1](visit, site, rules)
    except NitlessError as error:
        facts, problem = {}, problem or str(error)
    return visit.page(
        f"setup_{step.replace('-', '_')}.html",
        status,
        steps={name: title for name, (title, _) in STEPS.items()},
        step=step,
        open_steps=STEPS if site else _BEFORE_A_FORGE,
        progress=await _progress(visit, site, rules),
        problem=problem,
        site=site,
        forge=service.config.forges.get(site),
        rules=rules,
        **facts,
    )


def form_of(step: str) -> Callable[[Handler], Handler]:
    """What goes wrong is told above the form that it came from."""

    def wrap(handler: Handler) -> Handler:
        @functools.wraps(handler)
        async def guarded(visit: PageRequest) -> Response:
            try:
                return await handler(visit)
            except (UsageError, ForgeError) as error:
                return await show(visit, step, str(error))

        return guarded

    return wrap


async def offered_repositories(visit: PageRequest, site: str) -> list[str]:
    """Those that the bot can reach and the viewer can read."""
    repos = filter(visit.viewer.sees, await visit.service.forge(site).repositories())
    return sorted((repo.name for repo in repos), key=str.lower)


async def _progress(visit: PageRequest, site: str, rules: RepoConfig) -> dict[str, bool]:
    service, policy = visit.service, rules.policy
    return {
        "forge": bool(site and service.config.forges[site].webhook_secret),
        "model": choose_endpoint(rules.settings, service.config.env) is not None,
        "repositories": bool(policy.repositories or policy.acl or policy.acl_file),
        "test": bool(await visit.store.read(reviews.page, reviews.reviews.c.state == "complete", limit=1)),
        "sign-in": bool(site and service.sites[site].oauth and policy.operators),
    }


async def _forge(visit: PageRequest, site: str, rules: RepoConfig) -> TemplateValues:
    service = visit.service
    return {
        "kinds": [kind for kind in KINDS.values() if not stored_env.is_forge_fixed(service.started_with, kind)],
        "addresses": {name: site_for(name, service.config.env) for name in KINDS},
        "title": site and KINDS[service.config.forges[site].kind].title,
        "tests": await service.forge(site).diagnose(None) if site else (),
    }


async def _model(visit: PageRequest, site: str, rules: RepoConfig) -> TemplateValues:
    """The form starts on the provider in use, so that a new key goes where the old one did."""
    endpoint, base_url = choose_endpoint(rules.settings, visit.service.config.env), rules.settings.base_url or ""
    in_use = {"provider": "other" if base_url else endpoint.provider if endpoint else "", "base_url": base_url}
    return {
        "vendors": VENDORS,
        "endpoint": endpoint,
        "chosen": {name: visit.typed(name) for name in in_use} if visit.form else in_use,
        "is_fixed": stored_env.is_model_fixed(visit.service.started_with),
    }


async def _repositories(visit: PageRequest, site: str, rules: RepoConfig) -> TemplateValues:
    names = await offered_repositories(visit, site)
    return {"repos": {name: in_scope(name, rules.policy.repositories, ()) for name in names}}


async def _test(visit: PageRequest, site: str, rules: RepoConfig) -> TemplateValues:
    forge = visit.service.forge(site)

    async def open_pulls(repo: RepoRef) -> list[Pull]:
        with suppress(ForgeError):  # Pull requests can be turned off for a repository.
            return [pull for pull in await forge.recent_pulls(repo, 5) if pull.is_open]
        return []

    served = [repo for repo in await forge.repositories() if in_scope(repo.name, rules.policy.repositories, ())]
    repos = list(filter(visit.viewer.sees, served))[:_REPOS_TO_SUGGEST_FROM]
    return {"pulls": [pull for pulls in await asyncio.gather(*map(open_pulls, repos)) for pull in pulls][:8]}


async def _sign_in(visit: PageRequest, site: str, rules: RepoConfig) -> TemplateValues:
    forge = visit.service.config.forges[site]
    return {
        "provider": provider_of(forge.kind, site),
        "callback": callback_url(visit, forge.name),
        "has_client": visit.service.sites[site].oauth is not None,
    }


STEPS: dict[str, tuple[str, Callable[[PageRequest, str, RepoConfig], Awaitable[TemplateValues]]]] = {
    "forge": ("Forge", _forge),
    "model": ("Model", _model),
    "repositories": ("Repositories", _repositories),
    "test": ("Test review", _test),
    "sign-in": ("Sign-in", _sign_in),
}
