"""Turn a forge's refusal into one of our errors, with the cause and a hint."""

import httpx2
import msgspec

from nitless.core.errors import Forbidden, ForgeError, NotFound, Rejected
from nitless.core.text import clip, squeeze


def is_rate_limit(response: httpx2.Response) -> bool:
    """GitHub reports its limit on creating content as a validation error (422)."""
    status = response.status_code
    if status not in (403, 422):
        return status == 429
    words = error_message(response).lower()
    is_spent = "retry-after" in response.headers or response.headers.get("x-ratelimit-remaining") == "0"
    return "submitted too quickly" in words or (status == 403 and (is_spent or "rate limit" in words))


def one_line(text: str) -> str:
    return clip(squeeze("".join(char if char.isprintable() else " " for char in text[:2000])), 300)


def error_message(response: httpx2.Response) -> str:
    """The forge's own words. An error page from a proxy has none worth showing."""
    try:
        words = _messages(msgspec.json.decode(response.content))
    except (msgspec.DecodeError, RecursionError):
        words = []
    return one_line("; ".join(dict.fromkeys(words))) or response.reason_phrase


def _messages(value: object) -> list[str]:
    if isinstance(value, dict):
        known = [value[key] for key in ("message", "error", "errors", "error_description", "field") if key in value]
        # GitLab lists the problems of each field under its name.
        value = known or [f"{key} {words}" for key, listed in value.items() for words in _messages(listed)]
    if isinstance(value, list):
        return [message for item in value for message in _messages(item)]
    return [value] if isinstance(value, str) and value else []


def describe_request(request: httpx2.Request) -> str:
    return f"{request.method} {request.url.path}"


def error_from_response(response: httpx2.Response, *, needs: str, hint: str) -> ForgeError:
    """`needs` is the permission that the call takes, and `hint` says how to get working credentials."""
    status = response.status_code
    what = (
        f"{response.url.host} answered {describe_request(response.request)} with {status} ({error_message(response)})."
    )
    signed = "authorization" in response.request.headers
    if status == 401 and signed:
        return Forbidden(f"{what} The credentials are wrong or have expired: {hint}.")
    if status in (401, 403) and not signed:
        return Forbidden(f"{what} This takes a token: {hint}.")
    if status in (403, 423, 451):
        return Forbidden(f"{what} Check that the token has {needs}.")
    if status in (404, 410):
        access = "the token may see it" if signed else f"it is public, or {hint}"
        return NotFound(f"{what} Check that it exists and that {access}.")
    if status in (400, 405, 409, 413, 422):
        return Rejected(what)
    return ForgeError(f"{what} Check the forge's address, and any proxy in front of it.")
