"""A backstop: no model is shown a secret, but should one come back, it goes no further."""

import json
import re
from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from nitless.core.layers import declared
from nitless.core.report import Report
from nitless.core.settings import Settings

_MASK = "[secret]"
_SECRET_VARIABLE = re.compile(r"_(?:KEY|TOKEN|SECRET|PASSWORD)$")
_ONLY_A_NAME = re.compile(r"(?:PROJECT|REPO|REPOSITORY|CACHE|ISSUE|PLAN|PUBLIC)_KEY$")
_SHORTEST = 12  # A shorter one, such as `local`, is a stand-in that ordinary text may hold.


def held_secrets(settings: Settings, env: Mapping[str, str]) -> list[str]:
    values = [value for name, value in env.items() if _SECRET_VARIABLE.search(name) and not _ONLY_A_NAME.search(name)]
    for setting in declared(Settings).values():
        if setting.reach == "secret" and (value := getattr(settings, setting.name)):
            values += value.values() if isinstance(value, dict) else [value]
    return [value.strip() for value in values if len(value.strip()) >= _SHORTEST]


def scrubbed(report: Report, secrets: Iterable[str]) -> Report:
    """A commit or a changed path is no secret, whatever variable holds it. A fix with a mask in it is no fix."""
    public = "\n".join([report.base or "", report.head or "", *(file.path for file in report.files)])
    data = original = msgspec.json.encode(report)
    for secret in secrets:
        if secret not in public:
            data = data.replace(json.dumps(secret, ensure_ascii=False)[1:-1].encode(errors="replace"), _MASK.encode())
    if data == original:
        return report
    report = msgspec.json.decode(data, type=Report)
    findings = (replace(f, replacement=None) if _MASK in (f.replacement or "") else f for f in report.findings)
    return replace(report, findings=tuple(findings))
