"""What each step of the set-up shows."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from starlette.responses import Response

from nitless.config.settings import Settings
from nitless.core.errors import ForgeError, NitlessError, UsageError
from nitless.core.pulls import Pull, RepoRef
from nitless.forges.connect import site_for
from nitless.forges.kinds import KINDS, ForgeKind
from nitless.forges.oauth import provider_of
from nitless.llm.endpoint import VENDORS, choose_endpoint
from nitless.policy.automations import names_repository
from nitless.policy.scope import in_scope
from nitless.policy.triggers import RepoConfig
from nitless.server.web import stored_env
from nitless.server.web.connections import ForgeStatus, check_forge, is_model_failing
from nitless.server.web.request import Handler, PageRequest, not_found
from nitless.server.web.settings import chosen_site
from nitless.server.web.setup_guards import overwritten_by
from nitless.server.web.sign_in import callback_url
from nitless.service.config import merged
from nitless.store import overrides, reviews

TemplateValues = dict[str, object]

_STEPS_WITHOUT_FORGE = ("forge", "model")
_STEPS_THAT_ASK_THE_FORGE = ("repositories", "test")
_REPOS_TO_SUGGEST_FROM = 8


async def begin(request: PageRequest) -> Response:
    site = chosen_site(request)
    repo_config = await request.service.repo_config(RepoRef(site, ""))
    status = await _forge_status(request, site)
    done = await _progress(request, site, repo_config, status)
    if status.login and request.service.config.forges[site].webhook_secret:  # The first delivery may come later.
        done["forge"] = not status.webhook.is_failing
    return request.redirect(f"/setup/{next((step for step in STEPS if not done[step]), 'forge')}", site=site)


async def show(request: PageRequest, step: str = "", problem: str = "") -> Response:
    await request.service.reload()
    service, site, step = request.service, chosen_site(request), step or request.raw.path_params["step"]
    if step not in STEPS:
        raise not_found()
    if not site and step not in _STEPS_WITHOUT_FORGE:
        return request.redirect("/setup/forge")
    # Read this first, so that the values on the page are no older than it.
    overwritten = await request.store.read(overwritten_by, request, step)
    repo_config, status = await service.repo_config(RepoRef(site, "")), 400 if problem else 200
    forge_status = await _forge_status(request, site)
    values: TemplateValues = {}
    if forge_status.problem and step in _STEPS_THAT_ASK_THE_FORGE:
        problem = problem or forge_status.problem
    else:
        try:
            values = await STEPS[step][1](request, site, repo_config)
        except NitlessError as error:
            problem = problem or str(error)
    return request.render(
        f"setup_{step.replace('-', '_')}.html",
        status,
        steps={name: title for name, (title, _) in STEPS.items()},
        step=step,
        open_steps=STEPS if site else _STEPS_WITHOUT_FORGE,
        progress=await _progress(request, site, repo_config, forge_status),
        forge_status=forge_status,
        overwritten=overwritten,
        problem=stored_env.with_field_names(request, problem),
        site=site,
        forge=service.config.forges.get(site),
        repo_config=repo_config,
        **values,
    )


def shows_errors_on(step: str) -> Callable[[Handler], Handler]:
    """Decorate a form's handler so that it starts from the current settings, and its errors appear on its page."""

    def wrap(handler: Handler) -> Handler:
        @functools.wraps(handler)
        async def guarded(request: PageRequest) -> Response:
            await request.service.reload()  # Another process may have stored a connection a moment ago.
            request.refuse_if_stale(await request.store.read(overwritten_by, request, step))
            try:
                return await handler(request)
            except (UsageError, ForgeError) as error:
                return await show(request, step, str(error))

        return guarded

    return wrap


async def offered_repositories(request: PageRequest, site: str) -> list[str]:
    """Those that the bot can reach and the viewer can read."""
    repos = filter(request.viewer.can_read, await request.service.forge(site).repositories())
    return sorted((repo.name for repo in repos), key=str.lower)


def implied_site(request: PageRequest, kind: ForgeKind) -> str | None:
    """What an empty address means: the one forge of this kind, or the usual site if there is none."""
    connected = [forge.site for forge in request.service.config.forges.values() if forge.kind == kind.name]
    if len(connected) > 1:
        return None
    return connected[0] if connected else site_for(kind.name, request.service.config.env)


def model_in_use(settings: Settings, env: Mapping[str, str]) -> dict[str, str]:
    """The values that the model form starts with, so that a new key goes where the old one did."""
    endpoint, base_url = choose_endpoint(settings, env), settings.base_url or ""
    return {
        "provider": "other" if base_url else endpoint.provider if endpoint else "",
        "base_url": base_url,
        "model": settings.model or "",
        "free": "on" if settings.input_price == 0 else "",
    }


async def _forge_status(request: PageRequest, site: str) -> ForgeStatus:
    return await check_forge(request, request.service.config.forges[site]) if site else ForgeStatus()


async def _progress(request: PageRequest, site: str, repo_config: RepoConfig, status: ForgeStatus) -> dict[str, bool]:
    service, policy = request.service, repo_config.policy
    has_model = choose_endpoint(repo_config.settings, service.config.env) is not None
    is_tested = (reviews.reviews.c.site == site, reviews.reviews.c.state == "complete")
    return {
        "forge": status.webhook.is_working and not status.problem,
        "model": has_model and not await request.store.read(is_model_failing),
        "repositories": bool(policy.repositories or policy.acl or policy.acl_file),
        "test": bool(await request.store.read(reviews.page, *is_tested, limit=1)),
        "sign-in": bool(site and service.sites[site].oauth and policy.operators),
    }


async def _forge(request: PageRequest, site: str, repo_config: RepoConfig) -> TemplateValues:
    service = request.service
    return {
        "kinds": [kind for kind in KINDS.values() if not stored_env.is_forge_fixed(service.startup_config, kind)],
        "addresses": {name: implied_site(request, kind) for name, kind in KINDS.items()},
        "title": site and KINDS[service.config.forges[site].kind].title,
    }


async def _model(request: PageRequest, site: str, repo_config: RepoConfig) -> TemplateValues:
    in_use = model_in_use(repo_config.settings, request.service.config.env)
    return {
        "vendors": VENDORS,
        "endpoint": choose_endpoint(repo_config.settings, request.service.config.env),
        "chosen": {name: request.input(name) for name in in_use} if "provider" in request.form else in_use,
        "is_fixed": stored_env.is_model_fixed(request.service.startup_config),
    }


async def _repositories(request: PageRequest, site: str, repo_config: RepoConfig) -> TemplateValues:
    names = await offered_repositories(request, site)
    stored, config = await request.store.read(overrides.around, RepoRef(site, "")), request.service.config

    def automations_in(repo: RepoRef) -> list[str]:
        automations = merged(config.sources(repo, stored)).get("automations", ())
        return [each.name for each in automations if names_repository(each, repo)]

    return {
        "repos": {name: in_scope(name, repo_config.policy.repositories, ()) for name in names},
        "automations": await asyncio.to_thread(lambda: {name: automations_in(RepoRef(site, name)) for name in names}),
    }


async def _test(request: PageRequest, site: str, repo_config: RepoConfig) -> TemplateValues:
    forge = request.service.forge(site)

    async def open_pulls(repo: RepoRef) -> list[Pull]:
        with suppress(ForgeError):  # Pull requests can be turned off for a repository.
            return [pull for pull in await forge.recent_pulls(repo, 5) if pull.is_open]
        return []

    served = [repo for repo in await forge.repositories() if in_scope(repo.name, repo_config.policy.repositories, ())]
    repos = list(filter(request.viewer.can_read, served))[:_REPOS_TO_SUGGEST_FROM]
    return {"pulls": [pull for pulls in await asyncio.gather(*map(open_pulls, repos)) for pull in pulls][:8]}


async def _sign_in(request: PageRequest, site: str, repo_config: RepoConfig) -> TemplateValues:
    forge = request.service.config.forges[site]
    return {
        "provider": provider_of(forge.kind, site),
        "callback": callback_url(request, forge.name),
        "has_client": request.service.sites[site].oauth is not None,
    }


STEPS: dict[str, tuple[str, Callable[[PageRequest, str, RepoConfig], Awaitable[TemplateValues]]]] = {
    "forge": ("Forge", _forge),
    "model": ("Model", _model),
    "repositories": ("Repositories", _repositories),
    "test": ("Test review", _test),
    "sign-in": ("Sign-in", _sign_in),
}
