"""From nothing to a working bot: forge, model, repositories, a test review, and sign-in for everyone else."""

from collections.abc import Sequence, Set

import msgspec
import sqlalchemy as sa
from starlette.responses import Response

from nitless.core.errors import UsageError
from nitless.core.pulls import RepoRef
from nitless.forges.connect import site_for, web_address
from nitless.forges.kinds import KINDS, ForgeKind
from nitless.forges.oauth import client_variables
from nitless.llm.endpoint import VENDORS
from nitless.policy.scope import in_scope
from nitless.server.web import settings, stored_env
from nitless.server.web.fields import INPUT_PRICE, MODEL, OPERATORS, REPOSITORIES, FormField
from nitless.server.web.request import PageRequest, not_found
from nitless.server.web.review import request_review
from nitless.server.web.settings import chosen_site
from nitless.server.web.setup_pages import form_of, offered_repositories
from nitless.service.config import webhook_variable
from nitless.service.stored_env import forge_variable_names

_SHORTEST_SECRET = 16


@form_of("forge")
async def connect_forge(visit: PageRequest) -> Response:
    service, kind = visit.service, _kind(visit.typed("kind"))
    site = typed_site(visit, kind)
    if not visit.typed("token"):
        raise UsageError("Give the token of the bot's account.")
    changes = fresh_start(visit, kind, site) | {kind.token_variables[0]: visit.typed("token")}
    changes |= dict.fromkeys(kind.other_credentials, "")
    trial = service.config_with({name: value for name, value in (service.variables | changes).items() if value})
    if site not in (sites := service.connect(trial)):
        raise UsageError(f"{kind.url_variable} is set where nitless runs, and names another address. Change it there.")
    await sites[site].forge.me()
    await stored_env.save(visit, changes)
    return visit.go("/setup/forge", site=site, done="connected")


def typed_site(visit: PageRequest, kind: ForgeKind) -> str:
    """An empty address means the one in use. The public site is assumed only if no other of that kind is connected."""
    config = visit.service.config
    if typed := visit.typed("url"):
        return web_address(typed, "The address")
    site = site_for(kind.name, config.env)
    connected = [forge.site for forge in config.forges.values() if forge.kind == kind.name]
    if not site or (connected and site not in connected):
        raise UsageError(f"Give the address of your {kind.title}.")
    return site


def fresh_start(visit: PageRequest, kind: ForgeKind, site: str) -> dict[str, str]:
    """The variables that point a kind of forge at an address. Nothing stored for another address goes along."""
    service = visit.service
    if stored_env.is_forge_fixed(service.started_with, kind):
        raise UsageError(f"{kind.title} is set up by variables where nitless runs. Change it there.")
    if site_for(kind.name, service.config.env) != site:
        return dict.fromkeys(forge_variable_names(service.variables, kind), "") | {kind.url_variable: site}
    return {} if service.config.env.get(kind.url_variable, "").strip() else {kind.url_variable: site}


@form_of("forge")
async def set_webhook_secret(visit: PageRequest) -> Response:
    site, secret = chosen_site(visit), visit.typed("secret")
    if not site or len(secret) < _SHORTEST_SECRET:
        raise UsageError(f"Connect a forge, and give a secret of at least {_SHORTEST_SECRET} characters.")
    await stored_env.save(visit, {webhook_variable(visit.service.config.forges[site].name): secret})
    return visit.go("/setup/model", site=site)


@form_of("model")
async def connect_model(visit: PageRequest) -> Response:
    if stored_env.is_model_fixed(visit.service.started_with):
        raise UsageError("The model is set up where nitless runs. Change it there.")
    if not visit.typed("provider"):
        raise UsageError("Choose a provider.")
    vendor = next((vendor for vendor in VENDORS if vendor.provider == visit.typed("provider")), None)
    key, base_url, site = visit.typed("key"), visit.typed("base_url"), chosen_site(visit)
    if not (key if vendor else base_url and visit.typed("model")):
        raise UsageError("Give the provider's key." if vendor else "Give the server's address, and a model's name.")
    given = {vendor.key_variable: key} if vendor else {"NITLESS_BASE_URL": base_url, "NITLESS_API_KEY": key}
    changes: dict[FormField, object] = {MODEL: visit.typed("model") or msgspec.UNSET}
    if visit.typed("free") and not vendor:
        changes[INPUT_PRICE] = 0.0
    elif (await visit.service.rules(RepoRef(site, ""))).settings.input_price == 0:
        changes[INPUT_PRICE] = msgspec.UNSET  # Left at 0, it would take every cap off a paid model.

    def write(db: sa.Connection) -> None:
        config = stored_env.put(db, visit, dict.fromkeys(stored_env.MODEL_VARIABLES, "") | given)
        settings.change(db, visit, RepoRef(site, ""), changes, config)

    await visit.store.write(write)
    await visit.service.reload()
    return visit.go("/setup/repositories", site=site)


@form_of("repositories")
async def choose_repositories(visit: PageRequest) -> Response:
    site, wants_all = chosen_site(visit), visit.typed("all") == "yes"
    chosen = {name.lower() for name in visit.form.getlist("repo")}
    if not (site and (wants_all or chosen)):
        raise UsageError("Choose at least one repository.")
    before = (await visit.service.rules(RepoRef(site, ""))).policy.repositories
    if wants_all:
        scope = ["*", *(entry for entry in before if entry.startswith("!"))]
    else:
        scope = _narrowed(before, await offered_repositories(visit, site), chosen)
    await visit.store.write(settings.change, visit, RepoRef(site, ""), {REPOSITORIES: tuple(scope)})
    return visit.go("/setup/test", site=site)


def _narrowed(scope: Sequence[str], offered: Sequence[str], chosen: Set[str]) -> list[str]:
    """The ticks decide for the repositories on offer. Patterns and all other entries stay, but for `*`."""
    unticked = {name.lower() for name in offered} - chosen
    outdated = {"*", *unticked, *(f"!{name}" for name in chosen)}
    kept = [entry for entry in scope if entry.strip().lower() not in outdated]
    let_in = [name for name in offered if name.lower() in chosen and not in_scope(name, kept, ())]
    shut_out = [f"!{name}" for name in offered if name.lower() in unticked and in_scope(name, kept, ())]
    return [*let_in, *kept, *shut_out]


@form_of("test")
async def try_a_review(visit: PageRequest) -> Response:
    if not (ref := visit.service.config.pull_at(visit.typed("url"))):
        raise UsageError("That is not the address of a pull request on a connected forge. Copy it from the browser.")
    return visit.go(f"/reviews/{await request_review(visit, ref)}", setup="yes")


@form_of("sign-in")
async def open_sign_in(visit: PageRequest) -> Response:
    if not (site := chosen_site(visit)):
        raise not_found()
    forge, client = visit.service.config.forges[site], (visit.typed("client_id"), visit.typed("client_secret"))
    if not all(client) and (any(client) or not visit.service.sites[site].oauth):
        raise UsageError("Give both the client's ID and its secret.")
    if not (operators := OPERATORS.read(visit.typed)):
        raise UsageError("Name at least one operator, such as yourself.")
    prefix = "" if forge.name == forge.kind else f"{forge.name.upper()}_"
    names = [prefix + name for name in client_variables(forge.kind)]

    def write(db: sa.Connection) -> None:
        if all(client):
            stored_env.put(db, visit, dict(zip(names, client, strict=True)))
        settings.change(db, visit, RepoRef(site, ""), {OPERATORS: operators})

    await visit.store.write(write)
    await visit.service.reload()
    return visit.go("/setup/sign-in", site=site, done="saved")


def _kind(name: str) -> ForgeKind:
    if name not in KINDS:
        raise not_found()
    return KINDS[name]
