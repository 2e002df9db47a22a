"""What we know of one model on one server, and what its refusals teach us."""

import copy
import re

from nitless.config.settings import Settings
from nitless.core.report import Effort
from nitless.llm import families
from nitless.llm.billing import NO_LIMIT, Billing, CallLimits
from nitless.llm.endpoint import DEFAULT_EFFORT, VENDORS
from nitless.llm.failures import OVER_CEILING, RequestFailure
from nitless.llm.wire import ApiCall, Feature, Json

WINDOW = re.compile(
    r"(?:context (?:length|window|size)(?: is| of)?(?: only)? \(?"
    r"|prompt length is |configured limit of |(?:tokens|\d) > |\): Limit )(\d{3,})",
    re.I,
)
OUTPUT_RANGE = r"max_(completion_|output_)?tokens.*(too large|at most|less than|range|>|exceed|<=)"
_BAD_SIGNATURE = r"bound to a different conversation|invalid .?signature.? in .?thinking"
_MUST_THINK = r"thinking\.type\.disabled|turn thinking off|reasoning is mandatory|'none' is not supported"
_NO_STREAM = r"\bstream(ing)?\b.{0,40}(support|allowed|this model)|(support|parameter).{0,30}\bstream(ing)?\b"
_SHORTEST_ANSWER = 16  # OpenAI's Responses API refuses a lower limit.

# Each row has a feature, the request field that must be present, and a pattern for the error. The first match wins.
FEATURE_ERRORS: tuple[tuple[Feature, str, str], ...] = (
    ("stale_reasoning", "messages", _BAD_SIGNATURE),
    ("earlier_reasoning", "messages", _BAD_SIGNATURE),
    ("missing_reasoning", "messages", r"reasoning_content.*(passed back|missing)|missing.*reasoning_content"),
    ("no_thinking", "thinking", _MUST_THINK),
    ("no_thinking", "reasoning", _MUST_THINK),
    ("no_thinking", "reasoning_effort", _MUST_THINK),
    ("stream_options", "stream_options", r"stream_options|include_usage"),
    ("stream", "stream", _NO_STREAM),
    ("cache", "model", r"prompt_cache_(breakpoint|key)"),
    ("max_tokens", "max_tokens", r"max_tokens.*(unsupported|not supported|max_completion)|unsupported.*max_tokens"),
    ("encrypted_reasoning", "include", r"encrypted"),
    ("routing", "provider", r"requested parameters|require_parameters"),
    ("chat_tools", "tools", r"tools with reasoning_effort"),
    # Give up the tools rather than the reasoning, which adds more to a review.
    ("tools", "tools", r"tools with reasoning_effort"),
    ("schema", "response_format", r"response[_ ]format|schema|json mode|structured.output|grammar|mime type"),
    ("schema", "text", r"text.format|schema"),
    ("adaptive_thinking", "thinking", r"adaptive|effort"),
    ("schema", "output_config", r"output.format|output_config(?!\.effort)|schema|structured.output|grammar"),
    ("effort", "thinking", r"thinking"),
    ("effort", "reasoning_effort", r"reasoning|think"),
    ("effort", "reasoning", r"reasoning|think"),
    ("temperature", "temperature", r"temperature"),
    ("top_p", "top_p", r"top_p"),
    ("cache", "messages", r"cache_control"),
    ("tool_choice", "tool_choice", r"tool.choice"),
    ("tools", "tools", r"\btools?\b|function.call|tool_choice"),
    ("system", "messages", r"system (role|message|prompt)|role.*'system'|developer instruction"),
    ("max_tokens", "max_tokens", r"max_tokens"),
)


class ModelProfile:
    """One model's limits and unsupported features, updated from the server's errors."""

    def __init__(self, model: str, billing: Billing, settings: Settings) -> None:
        self.model, self.billing = model, billing
        self.refused: set[Feature] = {"stale_reasoning"} if families.is_claude(model) else set()
        is_default = any(vendor.default_model == model for vendor in VENDORS)
        self._effort = settings.reasoning_effort or (DEFAULT_EFFORT if is_default else None)
        self._window = billing.pricing.window or NO_LIMIT
        self._max_output = billing.max_output
        self._max_prompt = NO_LIMIT
        self.refuses_price_check = False

    @property
    def effort(self) -> Effort | None:
        return "low" if self._effort == "none" and "no_thinking" in self.refused else self._effort

    def for_price_check(self) -> "ModelProfile":
        """A copy that asks for the shortest answer, unstreamed, since a gateway may report no cost in a stream."""
        short = copy.copy(self)
        short.refused, short._effort, short._max_output = self.refused | {"stream"}, None, _SHORTEST_ANSWER
        return short

    def output_limit(self, prompt: int) -> int:
        """Some servers refuse a request whose prompt and output limit together pass the window."""
        return min(self._max_output, max(self._window - prompt, self._window // 8, 1))

    def window_room(self) -> int:
        answer = min(self._max_output, self._window // 4)
        return min(int((self._window - answer) / self.billing.density), self._max_prompt)

    def adapt(self, failure: RequestFailure, call: ApiCall, body: Json, limits: CallLimits) -> bool:
        """Learn from a failure. True if it was a parameter that was refused, and the next request will differ."""
        if failure.is_garbled:
            self._learn_from_garbled(failure)
            return False
        if call.moved_to_responses and _lacks_responses_api(failure):
            self.refused.add("tools")
            return True
        if failure.status not in (400, 404, 422, 500, 501) or failure.retryability == "none":
            return False
        if failure.mentions(OVER_CEILING):
            return self.billing.raise_ceiling(limits)
        if failure.mentions(OUTPUT_RANGE):
            numbers = [int(number) for number in re.findall(r"(?<![\w.-])\d{3,7}(?![\w-])", failure.error_text)]
            if allowed := max((number for number in numbers if 512 <= number < call.output_limit), default=0):
                self._max_output = min(allowed, self._max_output)
                return True
        if failure.status >= 500 and not failure.mentions("support|requires"):
            return False
        for feature, field, words in FEATURE_ERRORS:
            if field in body and feature not in call.refused and failure.mentions(words):
                self.refused.add(feature)
                return True
        return False

    def fit_window(self, failure: RequestFailure, size: int, output_limit: int) -> bool:
        """Learn from a request that was too long. True if the same prompt fits with a lower output limit."""
        stated = WINDOW.search(failure.error_text)
        if stated:
            self._window = min(self._window, int(stated[1]))
            if size <= self.window_room() and self.output_limit(int(size * self.billing.density)) < output_limit:
                return True
        self._max_prompt = min(self._max_prompt, int(size * (0.7 if stated else 0.5)))
        return False

    def _learn_from_garbled(self, failure: RequestFailure) -> None:
        """Groq checks `tool_choice` and the schema only after the model has run, and then throws its answer away."""
        if failure.mentions("tool choice is none"):
            self.refused.add("tool_choice")
        elif failure.mentions("json_validate_failed"):
            self.refused.add("schema")


def _lacks_responses_api(failure: RequestFailure) -> bool:
    return failure.status in (404, 405, 501) or (failure.status == 400 and failure.mentions("api.version"))
