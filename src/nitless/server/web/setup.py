"""The set-up wizard's form handlers: forge, model, repositories, a test review, and sign-in."""

from collections.abc import Mapping, Sequence, Set
from itertools import count

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace
from starlette.responses import Response

from nitless.core.errors import UsageError
from nitless.core.pulls import RepoRef
from nitless.forges.connect import web_address
from nitless.forges.kinds import KINDS, ForgeKind
from nitless.forges.oauth import client_variables
from nitless.llm.endpoint import VENDORS
from nitless.policy.scope import in_scope
from nitless.server.web import connections, settings, setup_guards, stored_env
from nitless.server.web.fields import INPUT_PRICE, MODEL, OPERATORS, REPOSITORIES, FormField
from nitless.server.web.operators import refuse_unknown
from nitless.server.web.request import PageRequest, not_found
from nitless.server.web.review import request_review
from nitless.server.web.settings import chosen_site
from nitless.server.web.setup_pages import implied_site, model_in_use, offered_repositories, shows_errors_on
from nitless.server.web.sign_in import callback_url
from nitless.service.config import variable_prefix, webhook_variable
from nitless.service.stored_env import forge_variable_names
from nitless.store import audit, overrides

_MIN_SECRET_LENGTH = 16


@shows_errors_on("forge")
async def connect_forge(request: PageRequest) -> Response:
    kind = _kind(request.input("kind"))
    site = site_from_form(request, kind)
    if not request.input("token"):
        raise UsageError("Give the token of the bot's account.")
    credentials = {kind.token_variables[0]: request.input("token")} | dict.fromkeys(kind.other_credentials, "")
    if kind.email_variable and request.input("email"):
        credentials[kind.email_variable] = request.input("email")
    changes = variables_for_site(request, kind, site, credentials)
    if any(name in request.service.variables and not value for name, value in changes.items()):
        raise UsageError(f"{site} is connected through an App, whose key would be lost. Disconnect it first.")
    if not (forge := stored_env.trial_config(request, changes).forges.get(site)):
        raise UsageError(f"{kind.url_variable} is set where nitless runs, and names another address. Change it there.")
    if problem := (await connections.check_forge(request, forge)).problem:
        raise UsageError(problem)
    await save_forge(request, changes)
    return request.redirect("/setup/forge", site=site, done="connected")


@shows_errors_on("forge")
async def disconnect_forge(request: PageRequest) -> Response:
    """Forget a forge's secrets. Its history and settings stay, and are used again if it is connected again."""
    if not (site := request.query("site") and chosen_site(request)):
        raise not_found()
    if request.viewer.sign_in.site == site:
        raise UsageError("You signed in through this forge. Run `nitless link`, and disconnect it from there.")
    name = name_for_site(request, KINDS[request.service.config.forges[site].kind], site)
    await save_forge(request, dict.fromkeys(forge_variable_names(request.service.variables, name), ""))
    return request.redirect("/setup/forge")


async def save_forge(request: PageRequest, changes: Mapping[str, str]) -> None:
    await setup_guards.save(request, "forge", lambda db: stored_env.put(db, request, changes))


def site_from_form(request: PageRequest, kind: ForgeKind) -> str:
    """An empty address means the one in use. The public site is assumed only if no other of that kind is connected."""
    if url := request.input("url"):
        return web_address(url, "The address")
    if not (site := implied_site(request, kind)):
        raise UsageError(f"Give the address of your {kind.title}.")
    return site


def name_for_site(request: PageRequest, kind: ForgeKind, site: str) -> str:
    """The name of the forge at an address, or a free one: `gitea`, then `gitea2`. Raises if the host sets it."""
    service = request.service
    if forge := service.config.forges.get(site):
        if forge.kind != kind.name:
            raise UsageError(f"{site} is connected as {KINDS[forge.kind].title}. Choose that, or disconnect it first.")
        name = forge.name
    else:
        taken = {each.name for each in service.config.forges.values()}
        numbered = (f"{kind.name}{number}" for number in count(2))
        name = next(each for each in numbered if each not in taken) if kind.name in taken else kind.name
    if any(stored_env.is_forge_fixed(service.startup_config, kind, each) for each in (kind.name, name)):
        raise UsageError(f"{kind.title} is set up by variables where nitless runs. Change it there.")
    return name


def variables_for_site(
    request: PageRequest, kind: ForgeKind, site: str, credentials: Mapping[str, str]
) -> dict[str, str]:
    """The variables that connect the forge at an address. Those of other forges are left alone."""
    prefix = variable_prefix(name_for_site(request, kind, site), kind.name)
    url = request.service.config.env.get(prefix + kind.url_variable, "").strip()
    address = {} if url and web_address(url, kind.url_variable) == site else {kind.url_variable: site}
    return {prefix + name: value for name, value in {**address, **credentials}.items()}


@shows_errors_on("forge")
async def set_webhook_secret(request: PageRequest) -> Response:
    site, secret = chosen_site(request), request.input("secret")
    if not site or len(secret) < _MIN_SECRET_LENGTH:
        raise UsageError(f"Connect a forge, and give a secret of at least {_MIN_SECRET_LENGTH} characters.")
    forge = request.service.config.forges[site]
    await save_forge(request, {webhook_variable(forge.name): secret})
    return request.redirect("/setup/model", site=site)


@shows_errors_on("model")
async def connect_model(request: PageRequest) -> Response:
    if stored_env.is_model_fixed(request.service.startup_config):
        raise UsageError("The model is set up where nitless runs. Change it there.")
    if not request.input("provider"):
        raise UsageError("Choose a provider.")
    vendor = next((vendor for vendor in VENDORS if vendor.provider == request.input("provider")), None)
    key, base_url, site = request.input("key"), request.input("base_url"), chosen_site(request)
    service, scope = request.service, RepoRef(site, "")
    before = (await service.repo_config(scope)).settings
    in_use = model_in_use(before, service.config.env)
    # Reuse the stored key, but never for another address.
    if not key and (vendor or base_url.rstrip("/") == in_use["base_url"].rstrip("/")):
        key = service.variables.get(vendor.key_variable if vendor else "NITLESS_API_KEY", "")
    if not (key if vendor else base_url and request.input("model")):
        raise UsageError("Give the provider's key." if vendor else "Give the server's address, and a model's name.")
    given = {vendor.key_variable: key} if vendor else {"NITLESS_BASE_URL": base_url, "NITLESS_API_KEY": key}
    changes: dict[FormField, object] = {MODEL: request.input("model") or msgspec.UNSET}
    if request.input("free") and not vendor:
        changes[INPUT_PRICE] = 0.0
    elif before.input_price == 0:
        changes[INPUT_PRICE] = msgspec.UNSET  # Left at 0, a paid model would count as free, and no cap would limit it.
    variables = dict.fromkeys(stored_env.MODEL_VARIABLES, "") | given
    trial = stored_env.trial_config(request, variables)
    after = trial.repo_config(scope, trial.sources(scope, await request.store.read(overrides.around, scope))).settings
    after = replace(after, model=request.input("model") or trial.repo_config(scope).settings.model)
    result = await connections.check_model(
        request, trial, replace(after, input_price=0.0) if changes.get(INPUT_PRICE) == 0 else after
    )

    def write(db: sa.Connection) -> None:
        settings.change(db, stored_env.put(db, request, variables), request.viewer, scope, changes)
        audit.note(db, request.viewer.name, connections.TESTED, result)

    await setup_guards.save(request, "model", write)
    return request.redirect("/setup/repositories", site=site)


@shows_errors_on("model")
async def test_model(request: PageRequest) -> Response:
    site = chosen_site(request)
    repo_config = await request.service.repo_config(RepoRef(site, ""))
    result = await connections.check_model(request, request.service.config, repo_config.settings)
    await request.store.write(audit.note, request.viewer.name, connections.TESTED, result)
    return request.redirect("/setup/model", site=site, done="tested")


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
        offered = await offered_repositories(request, site)
        # A repository that the page did not list would count as unticked.
        request.refuse_if_stale(offered, field="offered")
        scope = _narrowed(before, offered, chosen)

    def write(db: sa.Connection) -> None:
        settings.change(db, request.service.config, request.viewer, RepoRef(site, ""), {REPOSITORIES: tuple(scope)})

    await setup_guards.save(request, "repositories", write)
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
    names = [variable_prefix(forge.name, forge.kind) + name for name in client_variables(forge.kind)]
    variables = dict(zip(names, client, strict=True)) if all(client) else {}
    oauth = request.service.connect(stored_env.trial_config(request, variables))[site].oauth
    if oauth and not await oauth.is_accepted(callback_url(request, forge.name)):
        raise UsageError(f"{oauth.provider.title} does not accept the client's ID and secret. Copy both again.")
    await refuse_unknown(request, site, operators)

    def write(db: sa.Connection) -> None:
        stored_env.put(db, request, variables)
        settings.change(db, request.service.config, request.viewer, RepoRef(site, ""), {OPERATORS: operators})

    await setup_guards.save(request, "sign-in", write)
    return request.redirect("/setup/sign-in", site=site, done="saved")


def _kind(name: str) -> ForgeKind:
    if name not in KINDS:
        raise not_found()
    return KINDS[name]
