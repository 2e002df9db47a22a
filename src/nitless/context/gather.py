"""Choose what a model reads for a change, and find what the change certainly breaks."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

from msgspec.structs import replace

from nitless.analysis.findings.broken_imports import broken_imports
from nitless.analysis.findings.broken_uses import broken_uses
from nitless.analysis.findings.conflict_markers import conflict_markers
from nitless.analysis.findings.secrets import committed_secrets
from nitless.analysis.findings.suspects import SuspectUse, find_suspects
from nitless.analysis.languages.table import family_of
from nitless.analysis.tracing.changed_definitions import read_edits
from nitless.analysis.tracing.head_code import HeadCode, ParseCache
from nitless.analysis.tracing.symbols import ChangedSymbol, EditedFile
from nitless.analysis.tracing.trace import MAX_SYMBOLS, Trace, trace_change
from nitless.config.settings import Settings
from nitless.context.layout import priority_docs
from nitless.context.layout.parts import PartBuilder
from nitless.context.layout.splitting import split
from nitless.context.ranking.definitions import used_types
from nitless.context.ranking.locations import RankedLocation
from nitless.context.ranking.related import rank_related
from nitless.context.ranking.uses import rank_uses
from nitless.context.readable.diffs import readable_change
from nitless.core.change import Change
from nitless.core.context import AffectedDefinition, Context
from nitless.core.finding import CodeLocation, Finding
from nitless.core.ignore import withheld
from nitless.core.notebooks import cells_text, is_notebook
from nitless.core.text import count
from nitless.git.masked_files import masked_diffs, masks_new_code, remember_secrets_of
from nitless.git.repo import Repo
from nitless.git.search import CommitFiles, unpack_head

_MAX_AFFECTED = 100


class TracedContext(Context, frozen=True):
    """A context with the changed definitions, so that the type checkers need not parse the change again."""

    symbols: tuple[ChangedSymbol, ...] = ()


def gather_context(
    repo: Repo,
    change: Change,
    settings: Settings,
    tokens: int,
    focus: Collection[str] | None = None,
    shown_docs: Collection[str] = (),
) -> TracedContext:
    """`tokens` is the ceiling for one part. `focus` limits the parts, but not the findings, to some changed files.

    `shown_docs` are in the prompt in full already.
    """
    with ThreadPoolExecutor(2) as pool:  # Git lists and unpacks the tree while we parse.
        files = pool.submit(unpack_head, repo, change, settings)
        docs = pool.submit(priority_docs.load, repo, change, settings, shown_docs)
        parse_cache = ParseCache()
        edited, texts = read_edits(repo, readable_change(repo, change), parse_cache)
    texts |= {path: cells_text(text) for path, text in texts.items() if is_notebook(path)}
    code = HeadCode(files.result(), texts, parse_cache)
    edited, masked_code = _masked(repo, code.files, edited)  # First, since search terms come from the diff.
    traceable = [each for each in edited if settings.trace_related_files and not each.file.is_low_priority]
    types = used_types(traceable)
    trace = trace_change(code, traceable, (term for used in types for term in used.terms))
    suspects = find_suspects(code, trace)
    findings = (*committed_secrets(repo, change, settings.ignore), *_findings(code, change, trace, suspects))
    uses = rank_uses(code, trace, suspects)
    changed = [each for each in edited if each.file.hunks or each.file.notes]
    builder = PartBuilder(
        code=code,
        change=change,
        settings=settings,
        tokens=tokens,
        locations=[*chain.from_iterable(uses.values()), *rank_related(code, traceable, trace, types)],
        crowded=trace.found.crowded,
        docs=docs.result(),
        shown_docs=shown_docs,
    )
    to_review = [each for each in changed if focus is None or each.file.path in focus]
    groups = split(to_review, _links(trace), tokens)
    parts = tuple(builder.build(group, is_first=group is groups[0]) for group in groups)
    families = {family_of(path) for file in change.files for path in (file.path, file.old_path)} - {None}
    limits = code.limits(lambda path: family_of(path) in families) if traceable else []
    limits += _limits(traceable, trace)
    symbols = [symbol for each in edited for symbol in each.symbols if symbol.change_kind != "body"]
    symbols += (symbol for symbol in trace.symbols if symbol.is_import)
    touched = tuple(_affected_definitions(uses))
    return TracedContext(parts, findings, touched, tuple(limits), masked_code=masked_code, symbols=tuple(symbols))


def _masked(repo: Repo, files: CommitFiles, edited: Sequence[EditedFile]) -> tuple[list[EditedFile], tuple[str, ...]]:
    """The files with their secrets masked, and the paths of those in which a mask hides new code."""
    has_secret_name = withheld(())
    remember_secrets_of(repo, (each for each in files.withheld.items() if has_secret_name(each[0])))
    pairs = list(zip(edited, masked_diffs(repo, [each.file for each in edited]), strict=True))
    masked_code = tuple(safe.path for each, safe in pairs if masks_new_code(each.file, safe))
    return [replace(each, file=safe) for each, safe in pairs], masked_code


def _findings(code: HeadCode, change: Change, trace: Trace, suspects: Sequence[SuspectUse]) -> tuple[Finding, ...]:
    lost = list(broken_imports(code, change, trace))
    gone = {finding.cause.file for finding in lost if finding.cause}  # Report the file, not each of its names.
    unexplained = [suspect for suspect in suspects if suspect.symbol.origin not in gone]
    broken = broken_uses(code, change, trace, unexplained)
    return (*conflict_markers(code, change), *lost, *broken)


def _links(trace: Trace) -> Iterator[tuple[str, str]]:
    """Pairs of changed files of which the second has new uses of what changed in the first."""
    for symbol in trace.symbols:
        users = {hit.path for hit in trace.hits(symbol.term) if trace.is_added(hit)}
        yield from ((symbol.origin, user) for user in sorted(users))


def _affected_definitions(uses: dict[ChangedSymbol, list[RankedLocation]]) -> Iterator[AffectedDefinition]:
    seen = set()
    for symbol, locations in islice(uses.items(), _MAX_AFFECTED):
        name = symbol.definition.qualified
        # In C and C++ a definition is changed in its header too, so list it once, whatever the file.
        origin = "" if "headers" in symbol.language.traits else symbol.origin
        if (name, symbol.change_kind, origin) not in seen:
            seen.add((name, symbol.change_kind, origin))
            sites = [CodeLocation(location.path, location.line) for location in locations if location.is_use]
            yield AffectedDefinition(name, symbol.origin, symbol.change_kind, tuple(sites[:8]), len(sites))


def _limits(edited: Sequence[EditedFile], trace: Trace) -> Iterator[str]:
    if unparsed := [file.file.path for file in edited if file.is_unparsed]:
        yield f"Too large or slow to trace: {count(len(unparsed), 'changed file')}, such as {unparsed[0]}."
    if trace.untraced:
        yield f"Only {MAX_SYMBOLS} changed definitions were traced to their uses; {trace.untraced:,} more were not."
    crowded = sorted({s.term for s in trace.symbols if s.changes_contract} & trace.found.crowded)
    if crowded:
        yield f"Only the nearest uses of {count(len(crowded), 'common name')} were checked, such as `{crowded[0]}`."
