"""Store the variables that connect a forge and a model. None of their secrets is ever shown again.

An address and the secret that goes to it are set together. Otherwise a new address would be a way to read the secret.
"""

import re
from collections.abc import Mapping

import sqlalchemy as sa

from nitless.core.errors import UsageError
from nitless.forges.kinds import KINDS, ForgeKind
from nitless.forges.oauth import client_variables
from nitless.llm.endpoint import VENDORS
from nitless.server.web.request import PageRequest
from nitless.service.config import ENDPOINT_SETTINGS, Config, forge_env
from nitless.service.stored_env import effective_variables, store_variables, stored_variables
from nitless.store import audit
from nitless.store.database import lock

MODEL_VARIABLES = ("NITLESS_BASE_URL", "NITLESS_API_KEY", *(vendor.key_variable for vendor in VENDORS))
_FIELD_NAMES = {
    **dict.fromkeys(MODEL_VARIABLES, "“Key”"),
    **{kind.token_variables[0]: "“Token”" for kind in KINDS.values()},
    **{kind.url_variable: "“Address”" for kind in KINDS.values()},
    **{kind.email_variable: "“Email”" for kind in KINDS.values() if kind.email_variable},
    "NITLESS_BASE_URL": "“Base URL”",
    "NITLESS_MODEL": "“Model”",
}


def with_field_names(request: PageRequest, message: str) -> str:
    """Name the form's fields in an error, in place of the variables behind them. One that the host sets stays."""
    host = request.service.startup_config.env

    def renamed(found: re.Match[str]) -> str:
        is_on_host = any(name.endswith(found[0]) and value.strip() for name, value in host.items())
        return found[0] if is_on_host else _FIELD_NAMES.get(found[0], found[0])

    return re.sub(r"\b[A-Z]+_[A-Z_]+\b", renamed, message)


def is_forge_fixed(startup_config: Config, kind: ForgeKind, forge_name: str = "") -> bool:
    """Whether the host's own variables hold a secret for this forge, by default the one named after its kind."""
    env = forge_env(forge_name or kind.name, kind.name, startup_config.env)
    names = (*kind.token_variables, *kind.other_credentials, *client_variables(kind.name))
    return any(env.get(name, "").strip() for name in names)


def is_model_fixed(startup_config: Config) -> bool:
    in_file = any(values.get(name) for values in startup_config.every_layer() for name in ENDPOINT_SETTINGS)
    return in_file or any(startup_config.env.get(name, "").strip() for name in MODEL_VARIABLES)


def trial_config(request: PageRequest, changes: Mapping[str, str]) -> Config:
    """The configuration as it would be after `put`, for testing a secret before it is saved."""
    variables = {**request.service.variables, **changes}
    return request.service.config_with({name: value for name, value in variables.items() if value})


def put(db: sa.Connection, request: PageRequest, changes: Mapping[str, str]) -> Config:
    """An empty value removes a variable. Raises, and so changes nothing, if the service could not start with them."""
    service = request.service
    for name, value in changes.items():
        if value and service.startup_config.env.get(name, "").strip() not in ("", value):
            raise UsageError(f"{name} is set where nitless runs, and that wins. Change it there.")
    lock(db, "variables")
    before = effective_variables(stored_variables(db, service.vault), service.startup_config)
    variables = {name: value for name, value in {**before, **changes}.items() if value}
    config = service.config_with(variables)
    service.connect(config)
    store_variables(db, service.vault, variables)
    if changed := [name for name in changes if before.get(name) != variables.get(name)]:
        detail = (f"{name}: {'set' if name in variables else 'removed'}" for name in changed)
        audit.note(db, request.viewer.name, "changed", ", ".join(detail))
    return config
