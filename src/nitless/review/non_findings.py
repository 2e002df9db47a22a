"""Spot a "finding" in which the model itself says that nothing is wrong. Narrow on purpose."""

import re

from nitless.core.finding import Finding
from nitless.core.text import squeeze

_SEPARATOR_OR_END = r"\.?(?:\s*:|\s+[-\u2013\u2014]+\s|\s*\u2014|$)"
_NOT_A_DEFECT = r"not actionable|not a defect|not an? (?:real )?(?:issue|bug|problem)"

_OPENS_WITH_NOTHING = re.compile(
    r"(?:n/a|not applicable|placeholder|none|not a finding|no failure|no concrete failure scenario|no bug"
    rf"|no (?:further )?action needed|no change needed){_SEPARATOR_OR_END}"
)
_TITLE_DISOWNS = re.compile(
    rf"^prior (?:bot )?findings? (?:addressed|resolved|fixed)\b|\b(?:{_NOT_A_DEFECT}){_SEPARATOR_OR_END}"
)
_TITLE_CONFIRMS = re.compile(r"\bis (?:correct|accurate)\.?$")
_DOUBT = re.compile(
    r"\b(?:(?:assum|presum|trust|believ|suppos)\w*|expects|claims|verifies|checks|ensures|relies|implies"
    r"|whether|if|unless|without|only|not|no|never|neither|none|even|though|although|when|while|but|says?|reports?)\b"
)
_SCENARIO_RETRACTS = re.compile(rf"\b(?:{_NOT_A_DEFECT}|no bug(?: here)?|analysis was wrong)\.?$")


def is_non_finding(finding: Finding) -> bool:
    title, scenario, suggestion = (
        squeeze(text).lower() for text in (finding.title, finding.failure_scenario, finding.suggestion)
    )
    return bool(
        any(_OPENS_WITH_NOTHING.match(text) for text in (title, scenario, suggestion))
        or _TITLE_DISOWNS.search(title)
        or (_TITLE_CONFIRMS.search(title) and not _DOUBT.search(title))
        or _SCENARIO_RETRACTS.search(scenario)
    )
