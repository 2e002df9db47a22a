"""Turn the text of `/nitless:remember` into a rule."""

import hashlib

from nitless.config.settings import Rule, Settings
from nitless.core.errors import UsageError
from nitless.core.secrets import redact
from nitless.core.text import printable, squeeze

MAX_RULE_CHARS = 600


def remembered_rule(text: str, settings: Settings) -> Rule:
    """The same text always gets the same name. Raises UsageError if it can be no rule."""
    text = redact(printable_only(text))
    if "rules" in settings.locked:
        raise UsageError("The operator has locked `rules`.")
    if not any(map(str.isalnum, text)):
        raise UsageError("Put the rule after the command, as in `/nitless:remember Prices are in cents.`")
    if len(text) > MAX_RULE_CHARS:
        raise UsageError(f"A rule may have {MAX_RULE_CHARS} characters. Shorten it, or put it in `.nitless.toml`.")
    return Rule(f"remembered-{hashlib.sha256(text.lower().encode()).hexdigest()[:8]}", text)


def printable_only(text: str) -> str:
    """Drop invisible characters, so that a rule cannot hide instructions from whoever reads it."""
    return "".join(filter(str.isprintable, squeeze(printable(text))))
