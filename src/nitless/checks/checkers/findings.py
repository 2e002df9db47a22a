"""Word a checker's errors as one finding for each cause, and merge it with the one that tracing made."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from nitless.analysis.findings.wording import missing_name, structural_finding, unfit_call
from nitless.analysis.tracing.head_code import HeadCode
from nitless.checks.checkers.causes import Cause
from nitless.checks.checkers.checker import Checker
from nitless.checks.diagnostics import Diagnostic
from nitless.core.finding import CodeLocation, Finding
from nitless.core.secrets.masking import redact
from nitless.core.text import clip

_MORE_PLACES = re.compile(r" The same goes for [\d,]+ more places?\.")
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"?')


def masked_message(error: Diagnostic, code: HeadCode) -> str:
    """The error's message, without the strings that are not on its own line.

    A literal type in a message can quote a constant from any file, even a password.
    """
    line = redact("".join(code.lines(error.path)[error.line - 1 : error.line]), error.path)
    return redact(_STRING.sub(lambda found: found[0] if found[1] in line else '"…"', error.message), error.path)


def finding_for(
    checker: Checker, cause: Cause, errors: Sequence[Diagnostic], code: HeadCode, known: Finding | None
) -> Finding:
    """`known` is the finding that the cause already has, if any. It keeps its place and words, and gains sites."""
    errors = sorted(errors, key=lambda error: (error.path, error.line))
    sites = [CodeLocation(error.path, error.line) for error in errors]
    if known is None:
        title, fix = _title_and_fix(checker, cause, errors[0])
        message = clip(masked_message(errors[0], code), 300).rstrip(".")
        scenario = f"With this change to `{cause.name}`, {checker.name} reports a new error here: {message}."
        return replace(structural_finding(code, title, scenario, fix, sites, cause.symbol.cause), checker=checker.name)
    had = [CodeLocation(known.file, known.line), *known.sites]
    if set(sites) <= set(had):
        return known
    scenario = _MORE_PLACES.sub("", known.failure_scenario)
    merged = structural_finding(code, known.title, scenario, "", [*had, *sites], known.cause)
    return replace(known, failure_scenario=merged.failure_scenario, sites=merged.sites, checker=checker.name)


def _title_and_fix(checker: Checker, cause: Cause, error: Diagnostic) -> tuple[str, str]:
    symbol, name, kind = cause.symbol, cause.name, checker.classify(error)[0]
    is_constructor = symbol.definition.is_constructor
    if kind == "missing" or (symbol.is_gone and not is_constructor and not cause.moved):
        return missing_name(symbol)
    if symbol.change_kind == "added" and not is_constructor:
        return f"`{name}` is now required but is not supplied", f"Supply `{symbol.term}`, or make it optional."
    if kind == "call":
        return unfit_call(symbol)
    return f"A use of `{name}` no longer fits its type", "Update this use to the new type."
