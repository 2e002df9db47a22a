"""Detect a "finding" in which the model itself says that nothing is wrong. The patterns are narrow on purpose."""

import re

from nitless.core.finding import Finding, rank
from nitless.core.text import squeeze

_SEPARATOR_OR_END = r"\.?(?:\s*:|\s+[-\u2013\u2014]+\s|\s*\u2014|$)"
_NOT_A_DEFECT = r"not actionable|not a defect|not an? (?:real )?(?:issue|bug|problem)"
_FILLER = r"(?:n/a|not applicable|placeholder|none)"
_NOTHING_WRONG = (
    r"(?:not a finding|no failure|no concrete failure scenario|nothing to (?:report|fix)|looks (?:good|fine)|lgtm"
    r"|no (?:real |actual )?(?:issue|bug|problem|defect|finding)s?(?: (?:was |were )?(?:found|detected|identified))?"
    r"(?: here| in th(?:is|e) (?:change|diff|code|file|pr|pull request))?"
    r"|no (?:further )?(?:action|changes?|fix) (?:is |are )?(?:needed|required)"
    r"|(?:the |this )?code is (?:fine|correct))"
)

_BLANK = re.compile(rf"\W*(?:{_FILLER}\W*)?")
_OPENS_WITH_FILLER = re.compile(rf"{_FILLER}{_SEPARATOR_OR_END}")
_ALL_CLEAR = re.compile(
    rf"\W*(?:{_FILLER}\W+(?:{_NOTHING_WRONG}|{_NOT_A_DEFECT}|fine)|{_NOTHING_WRONG})"
    rf"\)?(?:{_SEPARATOR_OR_END}|!$|\.\s(?!.*\b(?:but|however|until|unless|except)\b))"
)
_TITLE_RETRACTS = re.compile(
    rf"^prior (?:bot )?findings? (?:addressed|resolved|fixed)\b|\b(?:{_NOT_A_DEFECT}){_SEPARATOR_OR_END}"
)
_TITLE_CONFIRMS = re.compile(r"\bis (?:correct|accurate)\.?$")
_BELIEF = r"(?:assum|presum|trust|believ|suppos)\w*|expects|claims|says?|reports?"
_DOUBT = re.compile(
    rf"\b(?:{_BELIEF}|verifies|checks|ensures|relies|implies"
    r"|whether|if|unless|without|only|not|no|never|neither|none|even|though|although|when|while|but)\b"
)
_SCENARIO_RETRACTS = re.compile(rf"\b(?:{_NOT_A_DEFECT}|no bug(?: here)?|analysis was wrong)\.?$")
_REPORTS_A_BELIEF = re.compile(rf"\b(?:{_BELIEF})\b[^.,;]*\.?$")


def is_non_finding(finding: Finding) -> bool:
    """One empty field does not drop a serious finding: a model writes "N/A" when it knows the bug but no fix."""
    title, scenario, suggestion = _texts(finding)
    if says_nothing_is_wrong(finding):
        return True
    if _BLANK.fullmatch(title):
        return finding.severity != "critical" or bool(_BLANK.fullmatch(scenario))
    if rank(finding.severity) >= rank("high"):
        return bool(_BLANK.fullmatch(scenario) and _ALL_CLEAR.match(suggestion))
    return bool(_OPENS_WITH_FILLER.match(title) or _OPENS_WITH_FILLER.match(scenario) or _ALL_CLEAR.match(suggestion))


def says_nothing_is_wrong(finding: Finding) -> bool:
    """Whether the finding's title or scenario says in words that nothing is wrong."""
    title, scenario, _ = _texts(finding)
    return bool(
        _ALL_CLEAR.match(title)
        or _ALL_CLEAR.match(scenario)
        or _TITLE_RETRACTS.search(title)
        or (_TITLE_CONFIRMS.search(title) and not _DOUBT.search(title))
        or (_SCENARIO_RETRACTS.search(scenario) and not _REPORTS_A_BELIEF.search(scenario))
    )


def _texts(finding: Finding) -> list[str]:
    return [squeeze(text).lower() for text in (finding.title, finding.failure_scenario, finding.suggestion)]
