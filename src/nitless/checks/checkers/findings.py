"""Word a checker's errors as one finding for each cause, and merge it with the one that tracing made."""

import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nitless.checks.checkers.causes import Cause
from nitless.checks.checkers.checker import Checker
from nitless.checks.diagnostics import Diagnostic
from nitless.core.finding import CodeLocation, Finding
from nitless.core.secrets.masking import redact
from nitless.core.text import clip, count, split_lines

_MAX_SITES = 50
_MORE_PLACES = re.compile(r" The same goes for [\d,]+ more places?\.")
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"?')


def masked_message(error: Diagnostic, texts: Mapping[str, str]) -> str:
    """A type can spell out a constant from any file, a password too. Only strings on the error's line stay."""
    line = redact("".join(split_lines(texts.get(error.path, ""))[error.line - 1 : error.line]), error.path)
    return redact(_STRING.sub(lambda found: found[0] if found[1] in line else '"…"', error.message), error.path)


def finding_for(
    checker: Checker, cause: Cause, errors: Sequence[Diagnostic], texts: Mapping[str, str], known: Finding | None
) -> Finding:
    """`known` is the finding that the cause already has, if any. It keeps its place and words, and gains sites."""
    errors = sorted(errors, key=lambda error: (error.path, error.line))
    finding = known or _new_finding(checker, cause, errors[0], texts)
    sites = dict.fromkeys((*finding.sites, *(CodeLocation(error.path, error.line) for error in errors)))
    sites.pop(CodeLocation(finding.file, finding.line), None)
    if known and len(sites) == len(known.sites):
        return known
    more = f" The same goes for {count(len(sites), 'more place')}." if sites else ""
    scenario = _MORE_PLACES.sub("", finding.failure_scenario) + more
    return replace(finding, failure_scenario=scenario, sites=tuple(sites)[:_MAX_SITES], checker=checker.name)


def _new_finding(checker: Checker, cause: Cause, error: Diagnostic, texts: Mapping[str, str]) -> Finding:
    """The titles equal those of tracing, so that a later review matches the finding whichever of the two makes it."""
    symbol, name, kind = cause.symbol, cause.name, checker.classify(error)[0]
    if kind == "missing" and symbol.change_kind == "renamed":
        title, fix = f"`{name}` was renamed but is still used", f"Use `{symbol.new_name}` here."
    elif kind == "missing" and symbol.is_unexported:
        title, fix = f"`{name}` is no longer exported but is still imported", f"Export `{name}`, or update this use."
    elif symbol.is_gone and not symbol.definition.is_constructor and (kind == "missing" or not cause.moved):
        title, fix = f"`{name}` was removed but is still used", f"Update this use, or keep `{name}`."
    elif symbol.change_kind == "added" and not symbol.definition.is_constructor:
        title, fix = f"`{name}` is now required but is not supplied", f"Supply `{symbol.term}`, or make it optional."
    elif kind == "call":
        title, fix = f"A call to `{name}` no longer fits its signature", "Update the call to the new signature."
    else:
        title, fix = f"A use of `{name}` no longer fits its type", "Update this use to the new type."
    message = clip(masked_message(error, texts), 300).rstrip(".")
    quote = "".join(split_lines(texts.get(error.path, ""))[error.line - 1 : error.line])
    return Finding(
        file=error.path,
        line=error.line,
        end_line=error.line,
        title=title,
        category="correctness",
        severity="high",
        confidence="high",
        failure_scenario=f"With this change to `{name}`, {checker.name} reports a new error here: {message}.",
        quote=clip(quote.strip(), 300),
        suggestion=fix,
        source="structure",
        cause=symbol.cause,
    )
