"""What we know of one model on one server, and what its refusals teach us."""

import bisect
import re

from nitless.core.settings import Settings
from nitless.llm.failures import Failure
from nitless.llm.prices import Tariff
from nitless.llm.wire import Call, Feature, Json

LEAST_OUTPUT = 1024
# Prompts are sized at four characters a token, but dense code can take a token for every three.
DENSITY = 4 / 3
NO_LIMIT = 10_000_000

OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|too many (input )?tokens|request too large"
    r"|request_too_large|maximum (prompt length|model length|number of tokens)|reduce the length|input tokens exceed",
    re.I,
)
WINDOW = re.compile(
    r"(?:context (?:length|window|size)(?: is| of)?(?: only)? \(?"
    r"|prompt length is |(?:tokens|\d) > |\): Limit )(\d{3,})",
    re.I,
)
OUTPUT_RANGE = re.compile(r"max_(completion_|output_)?tokens.*(too large|at most|less than|range|>|exceed|<=)", re.I)

# In order: a complaint that names two things is about the first. Each row has the request field that must be present.
COMPLAINTS: tuple[tuple[Feature, str, str], ...] = (
    ("max_tokens", "max_tokens", r"max_tokens.*(unsupported|not supported|max_completion)|unsupported.*max_tokens"),
    ("encrypted_reasoning", "include", r"encrypted"),
    ("routing", "provider", r"requested parameters"),
    ("tools", "tools", r"tools with reasoning_effort"),  # Reasoning adds more to a review than look-ups do.
    ("schema", "response_format", r"response[_ ]format|schema|json mode|structured.output|grammar|mime type"),
    ("schema", "text", r"text.format|schema"),
    ("adaptive_thinking", "thinking", r"adaptive|effort"),
    ("schema", "output_config", r"output.format|output_config|schema|structured.output|grammar"),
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


class Profile:
    def __init__(self, model: str, tariff: Tariff, settings: Settings) -> None:
        self.model, self.tariff = model, tariff
        self.refused: set[Feature] = set()
        self._window = tariff.window or NO_LIMIT
        self._most_output = settings.max_output_tokens
        self._most_prompt = NO_LIMIT

    def output_limit(self, prompt: int) -> int:
        """Some servers refuse a request whose prompt and output limit together pass the window."""
        return min(self._most_output, max(self._window - prompt, self._window // 8, 1))

    def affordable_output(self, prompt: int, usd: float) -> int:
        outputs = range(1, self.output_limit(prompt) + 1)
        return max(bisect.bisect(outputs, usd + 1e-9, key=lambda output: self.tariff.worst_cost(prompt, output)), 1)

    def window_room(self) -> int:
        answer = min(self._most_output, self._window // 4)
        return min(int((self._window - answer) / DENSITY), self._most_prompt)

    def affordable_room(self, usd: float) -> int:
        """The answer keeps its full limit while that takes at most half of the money."""
        output = max(self.affordable_output(0, usd / 2), min(LEAST_OUTPUT, self._most_output))
        prompts = range(1, NO_LIMIT)
        return int(bisect.bisect(prompts, usd, key=lambda prompt: self.tariff.worst_cost(prompt, output)) / DENSITY)

    def adapt(self, failure: Failure, call: Call, body: Json) -> bool:
        """Learn from a refused parameter. True if the next request will differ."""
        if failure.status not in (400, 404, 422, 500, 501) or failure.hope == "none":
            return False
        if OUTPUT_RANGE.search(failure.said):
            numbers = [int(number) for number in re.findall(r"(?<![\w.-])\d{3,7}(?![\w-])", failure.said)]
            if allowed := max((number for number in numbers if 512 <= number < call.output_limit), default=0):
                self._most_output = min(allowed, self._most_output)
                return True
        if failure.status >= 500 and not re.search(r"support|requires", failure.said, re.I):
            return False
        for feature, field, words in COMPLAINTS:
            if field in body and feature not in call.refused and re.search(words, failure.said, re.I):
                self.refused.add(feature)
                return True
        return False

    def overflowed(self, failure: Failure, size: int, output_limit: int) -> bool:
        """Learn from a request that was too long. False if only its output limit was, and the prompt can stay."""
        stated = WINDOW.search(failure.said)
        if stated:
            self._window = min(self._window, int(stated[1]))
            if size <= self.window_room() and self.output_limit(int(size * DENSITY)) < output_limit:
                return False
        self._most_prompt = min(self._most_prompt, int(size * (0.7 if stated else 0.5)))
        return True


def is_overflow(failure: Failure) -> bool:
    if failure.hope == "none" or failure.status == 403:
        return False
    if failure.status == 429:  # Only a request that alone passes the limit per minute can never succeed.
        return "request too large" in failure.said.lower()
    if re.search(r"max_\w*tokens`? must be (less|at most)", failure.said):
        return False
    return failure.status == 413 or bool(OVERFLOW.search(failure.said))
