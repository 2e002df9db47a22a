"""What a failed request means, and what to tell the user."""

import re
from typing import Any, Literal

from nitless.core.text import clip, squeeze
from nitless.llm.endpoint import Endpoint

# How far the ladder can still help: with the same model, only with another, or not at all.
Hope = Literal["retry", "fallback", "none"]

NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (credits|balance)|billing_hard_limit", re.I)
BAD_KEY = re.compile(r"(invalid|incorrect)[ _](x-)?api[ _-]key|api key not valid|valid api key", re.I)
NO_MODEL = re.compile(r"model_not_found|not a valid model|(invalid|unknown) model|model\b.*(not exist|not found)", re.I)
ERROR_TYPES = {"overloaded_error": 529, "rate_limit_error": 429, "authentication_error": 401}


class Failure(Exception):
    """One attempt gave no answer. `status` and `said` are the server's, where it answered."""

    def __init__(
        self, message: str, hope: Hope = "retry", *, status: int = 0, said: str = "", may_be_billed: bool = False
    ) -> None:
        super().__init__(message)
        self.hope, self.status, self.said, self.may_be_billed = hope, status, said, may_be_billed
        self.wait: float | None = None


def error_in(reply: Any) -> Any:
    """The error that a body holds, whatever its HTTP status."""
    if isinstance(reply, list) and reply:  # Gemini wraps it in a list.
        reply = reply[0]
    if not isinstance(reply, dict):
        return None
    choices = reply.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
    stopped = choice.get("finish_reason") == "error" and "the provider stopped in mid-answer"
    return reply.get("error") or choice.get("error") or stopped or (reply if reply.get("object") == "error" else None)


def failure_from(status: int, error: Any, endpoint: Endpoint, model: str, secrets: list[str]) -> Failure:
    fields = error if isinstance(error, dict) else {"message": error}
    if accepted := status == 200:
        code = str(fields.get("code"))
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else ERROR_TYPES.get(str(fields.get("type")), 502)
    metadata = fields.get("metadata")
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None  # OpenRouter passes on the provider's words.
    words = " ".join(str(part) for part in (fields.get("message") or fields.get("detail") or error, upstream) if part)
    words = redact(words, secrets)
    labels = (fields.get(name) for name in ("code", "type", "param"))
    said = clip(" ".join([words, *(str(label) for label in labels if label)]), 2000)
    cause, cure, hope = _diagnose(status, said, endpoint, model)
    message = f"{endpoint.host} {cause} (HTTP {status}{': ' if words else ''}{clip(words, 200)}): {cure}"
    billed = status in (408, 504, 524) or (accepted and status >= 500)
    return Failure(message, hope, status=status, said=said, may_be_billed=billed)


def redact(text: str, secrets: list[str]) -> str:
    """One printable line with no key in it, whole or partly starred out."""
    for secret in secrets:
        text = text.replace(secret, "[key]")
    text = re.sub(r"\bsk-[\w*.-]{6,}", "[key]", text[:4000])
    return squeeze("".join(char if char.isprintable() else " " for char in text))


def _diagnose(status: int, said: str, endpoint: Endpoint, model: str) -> tuple[str, str, Hope]:
    if status == 402 or NO_CREDIT.search(said):
        return "says that the account has no credit", "add credit, or raise the key's limit", "none"
    if status == 401 or (status < 500 and BAD_KEY.search(said)):
        cause, verb = ("refused the key", "check") if endpoint.key else ("wants a key", "set")
        return cause, f"{verb} {endpoint.key_variable}", "none"
    if status == 403:
        return f"denied the request to {model}", f"check what {endpoint.key_variable} may use", "fallback"
    if status < 400:
        return "answered with a redirect, which a key must not follow", "set NITLESS_BASE_URL to its target", "none"
    if status < 500 and NO_MODEL.search(said):
        return f"does not know the model {model}", "set NITLESS_MODEL to one that it offers", "fallback"
    if status in (404, 405):
        also = ", and that NITLESS_BASE_URL is the API's base (often ending in /v1)" * (
            endpoint.provider == "compatible"
        )
        return f"has no {model} at this address", f"check NITLESS_MODEL{also}", "fallback"
    if status == 429:
        return f"is limiting requests to {model}", "try later, or lower max_parallel_requests", "retry"
    if status >= 500 or status in (408, 409):
        return f"could not run {model}", "try later, or set fallback_model", "retry"
    return f"rejected the request to {model}", "check the model's settings, or try another model", "retry"
