"""Which server gets the code, with which key and model."""

import ipaddress
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal
from urllib.parse import SplitResult, urlsplit

from msgspec import Struct

from nitless.config.settings import Settings
from nitless.core.errors import UsageError
from nitless.core.report import Effort
from nitless.llm.families import is_claude

if TYPE_CHECKING:
    import httpx2

Provider = Literal["openrouter", "anthropic", "openai", "gemini", "compatible"]


class Vendor(Struct, frozen=True):
    """A model provider whose address and default model we know."""

    provider: Provider
    host: str
    path: str
    default_model: str

    @property
    def key_variable(self) -> str:
        return f"{self.provider.upper()}_API_KEY"


VENDORS = (
    Vendor("openrouter", "openrouter.ai", "/api/v1", "anthropic/claude-sonnet-5.6"),
    Vendor("anthropic", "api.anthropic.com", "/v1", "claude-sonnet-5-6"),
    Vendor("openai", "api.openai.com", "/v1", "gpt-6.2-sol"),
    Vendor("gemini", "generativelanguage.googleapis.com", "/v1beta/openai", "gemini-4-hydrogen"),
)
KEY_VARIABLES = ", ".join(vendor.key_variable for vendor in VENDORS)
SET_A_MODEL = f"Set one of {KEY_VARIABLES}, or NITLESS_BASE_URL and NITLESS_MODEL"
DEFAULT_EFFORT: Effort = "medium"  # For the default models. Any other model makes its own choice.
OWN_MODELS = {"anthropic": r"claude-", "openai": r"gpt-|o\d", "gemini": r"gemini-"}
ROUTES: dict[str, Provider] = {"/chat/completions": "compatible", "/messages": "anthropic", "/responses": "openai"}
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[ -~]*")


class Endpoint(Struct, frozen=True, kw_only=True):
    """A model server, with the key and model to use. `url` is the API's base, and may have a query."""

    provider: Provider
    url: str
    model: str
    key: str | None = None
    key_variable: str = "NITLESS_API_KEY"
    workspace: str | None = None  # The Anthropic workspace, for a key that belongs to several.
    auth: "httpx2.Auth | None" = None  # Signs each request, for credentials that are not a fixed key.

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def is_local(self) -> bool:
        name = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(name).is_private
        except ValueError:
            return "." not in name or name.endswith((".localhost", ".local", ".internal"))

    @property
    def is_vendor(self) -> bool:
        return any(vendor.host == urlsplit(self.url).hostname for vendor in VENDORS)

    def own_name(self, model: str) -> str:
        """The model's name at this endpoint. People often give OpenRouter's, such as `anthropic/claude-sonnet-4.6`."""
        model = model.strip()
        if self.provider in OWN_MODELS:
            model = model.removeprefix(f"{self.provider}/")
        return model.replace(".", "-") if self.provider == "anthropic" and self.is_vendor else model

    def address(self, route: str) -> str:
        base = urlsplit(self.url)
        return base._replace(path=base.path + route).geturl()

    def __repr__(self) -> str:
        return f"Endpoint({self.model} at {self.host})"


def choose_endpoint(settings: Settings, env: Mapping[str, str]) -> Endpoint | None:
    """None if no model can be used.

    A model's name with no key is not an error, since a fork's CI run keeps the settings and loses the secrets.
    """
    if settings.wants_no_model:
        return None
    for name, value in settings.extra_headers.items():
        if not (HEADER_NAME.fullmatch(name) and HEADER_VALUE.fullmatch(value.strip())):
            raise UsageError("extra_headers holds a name or value that HTTP cannot carry: use plain ASCII on one line")
    model = (settings.model or "").strip()
    key = _checked_key(settings.api_key, "NITLESS_API_KEY")
    if settings.cloud:
        return _in_cloud(settings, key, model, env)
    if base_url := (settings.base_url or "").strip():
        return _at_url(base_url, key, model, env)
    if key:
        raise UsageError(
            f"NITLESS_API_KEY is set without NITLESS_BASE_URL: set that too, or put the key in one of {KEY_VARIABLES}"
        )
    keyed = [vendor for vendor in VENDORS if env.get(vendor.key_variable, "").strip()]
    if not keyed:
        return None
    makers = [v for v in keyed if v.provider in OWN_MODELS and re.match(OWN_MODELS[v.provider], model)]
    vendor = (makers or keyed)[0]
    _refuse_foreign_key(vendor, env)
    return _at_vendor(vendor, f"https://{vendor.host}{vendor.path}", None, model, env)


def require_endpoint(settings: Settings, env: Mapping[str, str]) -> Endpoint:
    if endpoint := choose_endpoint(settings, env):
        return endpoint
    if settings.wants_no_model:
        raise UsageError('This needs a model, and `model` is "none". Name a model, or remove that setting.')
    raise UsageError(f"This needs a model. {SET_A_MODEL}.")


def _at_url(text: str, key: str | None, model: str, env: Mapping[str, str]) -> Endpoint | None:
    parts = _checked_url(text)
    path, provider = parts.path.rstrip("/"), ROUTES["/chat/completions"]
    for route, route_provider in ROUTES.items():
        if path.endswith(route):
            path, provider = path.removesuffix(route), route_provider
    if vendor := next((v for v in VENDORS if v.host == parts.hostname and parts.port in (None, 443)), None):
        if parts.scheme != "https":
            raise UsageError(
                f"NITLESS_BASE_URL would send your key to {vendor.host} unencrypted: start it with https://"
            )
        return _at_vendor(vendor, parts._replace(path=path or vendor.path).geturl(), key, model, env)
    if not model:
        raise UsageError("NITLESS_BASE_URL is set without a model: set NITLESS_MODEL to a name that the server knows")
    return Endpoint(provider=provider, url=parts._replace(path=path).geturl(), model=model, key=key)


def _at_vendor(vendor: Vendor, url: str, key: str | None, model: str, env: Mapping[str, str]) -> Endpoint | None:
    variable = "NITLESS_API_KEY" if key else vendor.key_variable
    if not (key := key or _checked_key(env.get(variable), variable)):
        return None
    model = model or vendor.default_model
    workspace = env.get("ANTHROPIC_WORKSPACE_ID", "").strip() if vendor.provider == "anthropic" else ""
    if not re.fullmatch(r"[\w-]*", workspace, re.ASCII):
        raise UsageError("ANTHROPIC_WORKSPACE_ID is not a workspace's id: copy the one that starts with wrkspc_")
    return Endpoint(
        provider=vendor.provider, url=url, model=model, key=key, key_variable=variable, workspace=workspace or None
    )


def _in_cloud(settings: Settings, key: str | None, model: str, env: Mapping[str, str]) -> Endpoint:
    """There is no default model or region, since they decide in which country the code is read."""
    from nitless.llm import cloud

    if not model:
        raise UsageError(f"`cloud` is set without a model: set NITLESS_MODEL to an id that {settings.cloud} lists")
    is_anthropic = is_claude(model) or model.startswith("arn:")  # A profile's ARN does not show its model.
    if settings.cloud == "bedrock":
        region, variable = cloud.bedrock_region(env), "NITLESS_API_KEY" if key else "AWS_BEARER_TOKEN_BEDROCK"
        host, path = f"bedrock-runtime.{region}.amazonaws.com", "/anthropic/v1" if is_anthropic else "/openai/v1"
        key = key or _checked_key(env.get(variable), variable)
        auth = None if key else cloud.aws_auth(region)
    else:
        location, key, variable = cloud.vertex_location(env), None, ""
        host, path = cloud.vertex_host(location), "/v1"
        project = env.get("GOOGLE_CLOUD_PROJECT") or env.get("ANTHROPIC_VERTEX_PROJECT_ID", "")
        auth = cloud.google_auth(project.strip(), location)
    base = _checked_url((settings.base_url or "").strip() or f"https://{host}")
    return Endpoint(
        provider="anthropic" if is_anthropic else "compatible",
        url=base._replace(path=base.path.rstrip("/").removesuffix(path) + path).geturl(),
        model=model,
        key=key,
        key_variable=variable if key else f"the account for {settings.cloud}",
        auth=auth,
    )


def _refuse_foreign_key(vendor: Vendor, env: Mapping[str, str]) -> None:
    """Refuses a vendor's key if NAME_BASE_URL, which its SDK reads, names another host: the key is for that host."""
    variable = "GOOGLE_GEMINI_BASE_URL" if vendor.provider == "gemini" else f"{vendor.provider.upper()}_BASE_URL"
    if (url := env.get(variable, "").strip()) and not f"{url}/".startswith(f"https://{vendor.host}/"):
        raise UsageError(
            f"{variable} suggests that {vendor.key_variable} is not meant for {vendor.host}: "
            f"set NITLESS_BASE_URL, NITLESS_API_KEY and NITLESS_MODEL, or unset {variable}"
        )


def _checked_key(text: str | None, variable: str) -> str | None:
    key = (text or "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise UsageError(f"{variable} holds a space or a character that no key has: copy the key again")
    return key or None


def _checked_url(text: str) -> SplitResult:
    try:
        parts = urlsplit(text)
        is_valid = (
            parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"\s", text)
        )
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UsageError("NITLESS_BASE_URL is not a web address: write it like http://localhost:11434/v1")
    if "@" in parts.netloc:
        raise UsageError("NITLESS_BASE_URL holds a login: move it to NITLESS_API_KEY or extra_headers")
    return parts._replace(fragment="")
