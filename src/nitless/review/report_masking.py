"""Mask the secrets in a report, before it is printed, posted or stored."""

import json
from collections.abc import Mapping

import msgspec
from msgspec.structs import asdict, replace

from nitless.config.loader import secret_settings
from nitless.config.settings import Settings
from nitless.core.finding import Finding
from nitless.core.reason import Reason
from nitless.core.report import Report
from nitless.core.secrets import MASK, masked, redact, redact_data, redact_file, redact_prompt, secret_variables

_SHORTEST_IN_A_REPORT = 12  # A report quotes code, which may hold a short placeholder key.


def masked_report(report: Report, settings: Settings, env: Mapping[str, str]) -> Report:
    """Commit ids and changed paths are never masked, even if a secret variable has the same value."""
    public = "\n".join([report.base or "", report.head or "", *(file.path for file in report.files)])
    secrets = _own_secrets(settings, env)
    code = report.reason.code if report.reason else ""
    text = json.dumps(redact_data(msgspec.to_builtins(report, enc_hook=lambda reason: reason.message)))
    text = masked(text, (secret for secret in secrets if secret.strip() not in public), _SHORTEST_IN_A_REPORT)
    report = msgspec.convert(json.loads(text), Report, dec_hook=lambda _, message: Reason(code, message))
    report = replace(report, context=tuple(replace(each, why=redact_prompt(each.why)) for each in report.context))
    groups = ("findings", "still_open", "fixed", "withheld")
    return replace(report, **{name: tuple(map(_masked_finding, getattr(report, name))) for name in groups})


def masked_text(text: str, settings: Settings, env: Mapping[str, str]) -> str:
    """For text that is posted with no report around it."""
    return masked(redact(text), _own_secrets(settings, env), _SHORTEST_IN_A_REPORT)


def _own_secrets(settings: Settings, env: Mapping[str, str]) -> tuple[str, ...]:
    return (*secret_variables(env), *secret_settings(Settings, asdict(settings)))


def _masked_finding(finding: Finding) -> Finding:
    """Drops a replacement that holds a secret, since applying it would write the mask into the code."""
    fix = finding.replacement
    is_usable = not fix or MASK not in redact_file(fix, finding.file)
    finding = replace(
        finding, title=redact_prompt(finding.title), failure_scenario=redact_prompt(finding.failure_scenario)
    )
    return replace(finding, quote=redact_file(finding.quote, finding.file), replacement=fix if is_usable else None)
