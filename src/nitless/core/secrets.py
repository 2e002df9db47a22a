"""A backstop: no model is shown a secret, but should one come back, it goes no further."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

import msgspec
from msgspec import Struct

from nitless.core.layers import declared
from nitless.core.settings import Settings

Value = TypeVar("Value", bound=Struct)

_SECRET_VARIABLE = re.compile(r"_(?:KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST = 12  # A shorter one, such as `local`, is a stand-in that ordinary text may hold.


def held_secrets(settings: Settings, env: Mapping[str, str]) -> list[str]:
    values = [value for name, value in env.items() if _SECRET_VARIABLE.search(name)]
    for setting in declared(Settings).values():
        if setting.reach == "secret" and (value := getattr(settings, setting.name)):
            values += value.values() if isinstance(value, dict) else [value]
    return [value.strip() for value in values if len(value.strip()) >= _SHORTEST]


def scrubbed(value: Value, secrets: Iterable[str]) -> Value:
    data = original = msgspec.json.encode(value)
    for secret in secrets:
        data = data.replace(json.dumps(secret)[1:-1].encode(), b"[secret]")
    return value if data == original else msgspec.json.decode(data, type=type(value))
