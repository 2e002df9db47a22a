"""The set-up wizard's form handlers: forge, model, repositories, a test review, and sign-in."""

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
from nitless.server.web.setup_pages import offered_repositories, shows_errors_on
from nitless.service.config import webhook_variable
from nitless.service.stored_env import forge_variable_names

_MIN_SECRET_LENGTH = 16


@shows_errors_on("forge")
async def connect_forge(request: PageRequest) -> Response:
    service, kind = request.service, _kind(request.input("kind"))
    site = site_from_form(request, kind)
    if not request.input("token"):
        raise UsageError("Give the token of the bot's account.")
    changes = variables_for_site(request, kind, site) | {kind.token_variables[0]: request.input("token")}
    changes |= dict.fromkeys(kind.other_credentials, "")
    trial = service.config_with({name: value for name, value in (service.variables | changes).items() if value})
    if site not in (sites := service.connect(trial)):
        raise UsageError(f"{kind.url_variable} is set where nitless runs, and names another address. Change it there.")
    await sites[site].forge.me()
    await stored_env.save(request, changes)
    return request.redirect("/setup/forge", site=site, done="connected")


def site_from_form(request: PageRequest, kind: ForgeKind) -> str:
    """An empty address means the one in use. The public site is assumed only if no other of that kind is connected."""
    config = request.service.config
    if url := request.input("url"):
        return web_address(url, "The address")
    site = site_for(kind.name, config.env)
    connected = [forge.site for forge in config.forges.values() if forge.kind == kind.name]
    if not site or (connected and site not in connected):
        raise UsageError(f"Give the address of your {kind.title}.")
    return site


def variables_for_site(request: PageRequest, kind: ForgeKind, site: str) -> dict[str, str]:
    """The variables that point a kind of forge at an address. Secrets stored for another address are cleared."""
    service = request.service
    if stored_env.is_forge_fixed(service.startup_config, kind):
        raise UsageError(f"{kind.title} is set up by variables where nitless runs. Change it there.")
    if site_for(kind.name, service.config.env) != site:
        return dict.fromkeys(forge_variable_names(service.variables, kind), "") | {kind.url_variable: site}
    return {} if service.config.env.get(kind.url_variable, "").strip() else {kind.url_variable: site}


@shows_errors_on("forge")
async def set_webhook_secret(request: PageRequest) -> Response:
    site, secret = chosen_site(request), request.input("secret")
    if not site or len(secret) < _MIN_SECRET_LENGTH:
        raise UsageError(f"Connect a forge, and give a secret of at least {_MIN_SECRET_LENGTH} characters.")
    await stored_env.save(request, {webhook_variable(request.service.config.forges[site].name): secret})
    return request.redirect("/setup/model", site=site)


@shows_errors_on("model")
async def connect_model(request: PageRequest) -> Response:
    if stored_env.is_model_fixed(request.service.startup_config):
        raise UsageError("The model is set up where nitless runs. Change it there.")
    if not request.input("provider"):
        raise UsageError("Choose a provider.")
    vendor = next((vendor for vendor in VENDORS if vendor.provider == request.input("provider")), None)
    key, base_url, site = request.input("key"), request.input("base_url"), chosen_site(request)
    if not (key if vendor else base_url and request.input("model")):
        raise UsageError("Give the provider's key." if vendor else "Give the server's address, and a model's name.")
    given = {vendor.key_variable: key} if vendor else {"NITLESS_BASE_URL": base_url, "NITLESS_API_KEY": key}
    changes: dict[FormField, object] = {MODEL: request.input("model") or msgspec.UNSET}
    if request.input("free") and not vendor:
        changes[INPUT_PRICE] = 0.0
    elif (await request.service.repo_config(RepoRef(site, ""))).settings.input_price == 0:
        changes[INPUT_PRICE] = msgspec.UNSET  # Left at 0, it would take every cap off a paid model.

    def write(db: sa.Connection) -> None:
        config = stored_env.put(db, request, dict.fromkeys(stored_env.MODEL_VARIABLES, "") | given)
        settings.change(db, config, request.viewer.name, RepoRef(site, ""), changes)

    await request.store.write(write)
    await request.service.reload()
    return request.redirect("/setup/repositories", site=site)


@shows_errors_on("repositories")
async def choose_repositories(request: PageRequest) -> Response:
    site, wants_all = chosen_site(request), request.input("all") == "yes"
    chosen = {name.lower() for name in request.form.getlist("repo")}
    if not (site and (wants_all or chosen)):
        raise UsageError("Choose at least one repository.")
    before = (await request.service.repo_config(RepoRef(site, ""))).policy.repositories
    if wants_all:
        scope = ["*", *(entry for entry in before if entry.startswith("!"))]
    else:
        scope = _narrowed(before, await offered_repositories(request, site), chosen)
    changes = {REPOSITORIES: tuple(scope)}
    await request.store.write(settings.change, request.service.config, request.viewer.name, RepoRef(site, ""), changes)
    return request.redirect("/setup/test", site=site)


def _narrowed(scope: Sequence[str], offered: Sequence[str], chosen: Set[str]) -> list[str]:
    """The scope after applying the checkboxes for the `offered` repositories. Other entries stay, except `*`."""
    unticked = {name.lower() for name in offered} - chosen
    outdated = {"*", *unticked, *(f"!{name}" for name in chosen)}
    kept = [entry for entry in scope if entry.strip().lower() not in outdated]
    included = [name for name in offered if name.lower() in chosen and not in_scope(name, kept, ())]
    excluded = [f"!{name}" for name in offered if name.lower() in unticked and in_scope(name, kept, ())]
    return [*included, *kept, *excluded]


@shows_errors_on("test")
async def start_test_review(request: PageRequest) -> Response:
    if not (ref := request.service.config.pull_at(request.input("url"))):
        raise UsageError("That is not the address of a pull request on a connected forge. Copy it from the browser.")
    return request.redirect(f"/reviews/{await request_review(request, ref)}", setup="yes")


@shows_errors_on("sign-in")
async def configure_sign_in(request: PageRequest) -> Response:
    if not (site := chosen_site(request)):
        raise not_found()
    forge, client = request.service.config.forges[site], (request.input("client_id"), request.input("client_secret"))
    if not all(client) and (any(client) or not request.service.sites[site].oauth):
        raise UsageError("Give both the client's ID and its secret.")
    if not (operators := OPERATORS.read(request.input)):
        raise UsageError("Name at least one operator, such as yourself.")
    prefix = "" if forge.name == forge.kind else f"{forge.name.upper()}_"
    names = [prefix + name for name in client_variables(forge.kind)]

    def write(db: sa.Connection) -> None:
        if all(client):
            stored_env.put(db, request, dict(zip(names, client, strict=True)))
        settings.change(db, request.service.config, request.viewer.name, RepoRef(site, ""), {OPERATORS: operators})

    await request.store.write(write)
    await request.service.reload()
    return request.redirect("/setup/sign-in", site=site, done="saved")


def _kind(name: str) -> ForgeKind:
    if name not in KINDS:
        raise not_found()
    return KINDS[name]
