"""The secrets that this process holds: keys and tokens from its settings and its environment."""

import json
import re
from collections.abc import Iterable, Mapping

MASK = "[secret]"
_SHORTEST = 8  # Anything shorter, such as `local`, is a stand-in that ordinary text may hold.
_SECRET_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)$")
_ONLY_A_NAME = re.compile(r"(?:PROJECT|REPO|REPOSITORY|CACHE|ISSUE|PLAN|PUBLIC)_KEY$")


def secret_variables(env: Mapping[str, str]) -> list[str]:
    return [value for name, value in env.items() if _SECRET_VARIABLE.search(name) and not _ONLY_A_NAME.search(name)]


def masked(text: str, secrets: Iterable[str], shortest: int = _SHORTEST) -> str:
    """Finds each secret as it is, and as JSON writes it. The longest go first, since one may hold another."""
    for secret in sorted((secret.strip() for secret in secrets), key=len, reverse=True):
        if len(secret) >= shortest:
            for form in (json.dumps(secret)[1:-1], secret):
                text = text.replace(form, MASK)
    return text
