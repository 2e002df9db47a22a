"""What a failed request means, and what to tell the user. Servers agree on few codes, so their text counts too."""

import re
from typing import Any, Literal

from nitless.core.secrets import MASK, masked
from nitless.core.text import clip, squeeze
from nitless.llm.endpoint import Endpoint

# Whether to try again: with the same model, only with the fallback model, or not at all.
Retryability = Literal["retry", "fallback", "none"]

TIMED_OUT = (408, 504, 524)  # With these statuses the model may still have finished, and be billed.
OVER_CEILING = r"satisfy the max price|\bmax_price\b"
# OpenRouter holds credit for each call in flight, and answers 402 until some of them end.
CREDIT_IN_FLIGHT = r"in_flight_budget_exhausted|in-flight requests"

_NO_CREDIT = (
    r"insufficient_quota|credit balance|insufficient (credits|balance)|billing_(error|hard_limit)"
    r"|reached your specified (workspace )?API usage limits|spend_limit_reached"
)
_BAD_KEY = r"(invalid|incorrect)[ _](x-)?api[ _-]key|api key not valid|valid api key"
_NO_MODEL = (
    r"model_(not_found|deprecated|decommissioned)|DeploymentNotFound|not a valid model|(invalid|unknown) model"
    r"|model\b.*(not exist|not found)|^model: .* not_found_error"
)
_FILTERED = r"content_filter|content_policy_violation|content management policy"
# The model ran, and the server could not parse what it wrote. The error may quote the model's text, so no other pattern
# may be matched against it.
_GARBLED = (
    r"tool_use_failed|json_validate_failed|output_parse_failed|error parsing tool call|failed to parse tool call"
    r"|model output limit was reached"
)
_OVERFLOW = (
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|too many (input )?tokens|request too large"
    r"|request_too_large|maximum (prompt length|model length|number of tokens)|reduce the length|input tokens exceed"
)
_INTERRUPTED = ("error", "abort", "insufficient_system_resource")  # The last two are vLLM's and DeepSeek's.
_STATUS_BY_NAME = {"overloaded_error": 529, "rate_limit_error": 429, "rate_limit_exceeded": 429}


class RequestFailure(Exception):
    """One attempt gave no answer. `status` and `error_text` are the server's, where it answered."""

    def __init__(
        self,
        message: str,
        retryability: Retryability = "retry",
        *,
        status: int = 0,
        error_text: str = "",
        may_be_billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.retryability, self.status, self.error_text, self.may_be_billed = (
            retryability,
            status,
            error_text,
            may_be_billed,
        )
        self.wait: float | None = None

    def mentions(self, pattern: str) -> bool:
        return _mentions(self.error_text, pattern)

    @property
    def is_garbled(self) -> bool:
        return self.mentions(_GARBLED)

    @property
    def is_unknown_model(self) -> bool:
        return self.status < 500 and self.retryability == "fallback" and self.mentions(_NO_MODEL)

    @property
    def is_overflow(self) -> bool:
        if self.retryability == "none" or self.status == 403 or self.is_garbled:
            return False
        if self.status == 429:  # A 429 is an overflow only if this one request exceeds the limit per minute.
            return self.mentions("request too large")
        if self.mentions(r"max_\w*tokens`? must be (less|at most)"):
            return False
        return self.status == 413 or self.mentions(_OVERFLOW)


def error_in(reply: Any) -> Any:
    """The error that a body holds, whatever its HTTP status."""
    if isinstance(reply, list) and reply:  # Gemini wraps it in a list.
        reply = reply[0]
    if not isinstance(reply, dict):
        return None
    choices = reply.get("choices")
    choice = _fields(choices[0]) if isinstance(choices, list) and choices else {}
    if error := reply.get("error") or choice.get("error"):
        return error
    if choice.get("finish_reason") in _INTERRUPTED:
        return "the provider stopped in mid-answer"
    return reply if reply.get("object") == "error" else None  # As vLLM has it.


def failure_from(status: int, error: Any, endpoint: Endpoint, model: str, secrets: list[str]) -> RequestFailure:
    fields = _fields(error)
    metadata, availability = _fields(fields.get("metadata")), _fields(fields.get("availability"))  # OpenRouter's.
    was_accepted = status == 200
    if was_accepted:
        code = str(fields.get("code"))
        by_name = _STATUS_BY_NAME.get(code) or _STATUS_BY_NAME.get(str(fields.get("type")), 502)
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else by_name
    words = _line([fields.get("message") or fields.get("detail") or error, metadata.get("raw")], secrets)
    labels = [fields.get("code"), fields.get("type"), fields.get("param"), metadata.get("error_type")]
    labels += [metadata.get("reason"), availability.get("code"), availability.get("excluded_by")]
    error_text = f"{clip(words, 2000)} {clip(_line(labels, secrets), 200)}"
    cause, hint, retryability = _diagnose(status, error_text, endpoint, model)
    message = f"{endpoint.host} {cause} (HTTP {status}{': ' if words else ''}{clip(words, 200)}): {hint}"
    may_be_billed = status in TIMED_OUT or (was_accepted and status >= 500) or _mentions(error_text, _GARBLED)
    return RequestFailure(message, retryability, status=status, error_text=error_text, may_be_billed=may_be_billed)


def plain_line(text: str, secrets: list[str]) -> str:
    """One printable line with no key in it, whole or partly starred out."""
    text = re.sub(r"\bsk-[\w*.-]{6,}", MASK, masked(text, secrets)[:4000])
    return squeeze("".join(char if char.isprintable() else " " for char in text))


def _line(parts: list[Any], secrets: list[str]) -> str:
    return plain_line(" ".join(str(part) for part in parts if part), secrets)


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _mentions(error_text: str, pattern: str) -> bool:
    return re.search(pattern, error_text, re.IGNORECASE) is not None


def _diagnose(status: int, error_text: str, endpoint: Endpoint, model: str) -> tuple[str, str, Retryability]:
    """The cause, a hint for the user, and whether to try again."""
    if _mentions(error_text, _GARBLED):
        return f"could not use what {model} wrote", "try again, or use a stronger model", "retry"
    if status == 402 and _mentions(error_text, CREDIT_IN_FLIGHT):
        return "holds the account's credit for other calls", "add credit, or lower max_parallel_requests", "retry"
    if status < 500 and _mentions(error_text, "anthropic-workspace-id"):
        hint = "set ANTHROPIC_WORKSPACE_ID to one that the key may use, or use a key of one workspace"
        return "wants the key's workspace", hint, "none"
    if status == 402 or _mentions(error_text, _NO_CREDIT):
        return "says that the account has no credit", "add credit, or raise the key's limit", "none"
    if status == 401 or (status < 500 and _mentions(error_text, _BAD_KEY)):
        cause, verb = ("refused the key", "check") if endpoint.key or endpoint.auth else ("wants a key", "set")
        return cause, f"{verb} {endpoint.key_variable}", "none"
    if status < 400:
        return "answered with a redirect, which a key must not follow", "set NITLESS_BASE_URL to its target", "none"
    if status == 429:
        return f"is limiting requests to {model}", "try later, or lower max_parallel_requests", "retry"
    if status >= 500 or status in (408, 409):
        return f"could not run {model}", "try later, or set fallback_model", "retry"
    if _mentions(error_text, _FILTERED):
        return "stopped the request in its content filter", "loosen that filter, or set fallback_model", "fallback"
    if status == 403:
        return f"denied the request to {model}", f"check what {endpoint.key_variable} may use", "fallback"
    if _mentions(error_text, _NO_MODEL):
        return f"does not know the model {model}", "set NITLESS_MODEL to one that it offers", "fallback"
    if status == 404 and _mentions(error_text, "no endpoints"):
        hint = "loosen `provider` in extra_body or the account's privacy settings, or use another model"
        return f"has no host for {model} on these terms", hint, "fallback"
    if status in (404, 405):
        hint = "check NITLESS_MODEL"
        if not endpoint.is_vendor:
            hint += ", and that NITLESS_BASE_URL is the API's base (often ending in /v1)"
        return f"has no {model} at this address", hint, "fallback"
    return f"rejected the request to {model}", "check the model's settings, or try another model", "retry"
