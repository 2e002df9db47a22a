"""Uses that a change has certainly broken. Whatever leaves room for doubt is left to the model."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.context.code import Code
from nitless.context.doubts import Doubts
from nitless.context.languages import family_of, language_of
from nitless.context.makers import is_imported_extension, is_made_as_owner
from nitless.context.names import SELF, is_comment, is_distinctive, is_sample
from nitless.context.receivers import is_owner_elsewhere
from nitless.context.references import Reference
from nitless.context.rivals import Rivals
from nitless.context.scope import is_private, reaches
from nitless.context.symbols import Symbol
from nitless.context.uses import Trace
from nitless.core.change import Change
from nitless.core.finding import Finding, Site
from nitless.core.text import clip, count

MAX_SITES = 50
_MAX_FILES = 60
_MAX_SUSPECTS = 200  # For one name.


class Suspect(Struct, frozen=True):
    """A use that no longer fits, if the name there means the changed definition."""

    symbol: Symbol
    use: Reference
    fault: str


def suspects(code: Code, trace: Trace) -> Iterator[Suspect]:
    for symbol in trace.symbols:
        if not (_has_vanished(symbol) or symbol.is_hidden or _may_refuse_calls(symbol)) or code.is_late():
            continue
        own = {(symbol.origin, definition.line) for definition in symbol.new}
        hits = (hit for hit in trace.hits(symbol.term) if (hit.path, hit.line) not in own and not is_comment(hit.text))
        if not symbol.is_gone:  # A file that the change adapted is not worth the parsing.
            hits = (hit for hit in hits if (hit.path, hit.line) not in trace.added)
        paths = list(dict.fromkeys(h.path for h in hits if family_of(h.path) == symbol.language.family))[:_MAX_FILES]
        code.load(paths)
        for path in filter(lambda path: _may_use(code, symbol, path), paths):
            aliases = {found.local for found in code.imports(path) if found.name == symbol.term}
            for use in (use for name in sorted({symbol.term, *aliases}) for use in code.references(path, name)):
                if fault := _fault(symbol, use):
                    yield Suspect(symbol, use, fault)


def broken_uses(code: Code, change: Change, trace: Trace, suspected: Sequence[Suspect]) -> Iterator[Finding]:
    rivals = Rivals(code, trace)
    doubts = Doubts(code, change, trace, rivals)
    groups: dict[int, list[Suspect]] = {}
    for suspect in suspected:
        use = suspect.use
        if not (use.damaged or use.guarded or is_sample(use.path) or is_sample(suspect.symbol.path)):
            groups.setdefault(id(suspect.symbol), []).append(suspect)
    reported: set[Reference] = set()
    for group in groups.values():
        sure = [
            s for s in group[:_MAX_SUSPECTS] if s.use not in reported and _is_certain(code, trace, rivals, doubts, s)
        ]
        # An author who writes a new use of a name that seems gone likely knows where it now comes from.
        if sure and not (group[0].symbol.is_gone and any(_is_new(change, suspect.use) for suspect in sure)):
            reported.update(suspect.use for suspect in sure)
            yield _finding(code, sorted(sure, key=lambda s: (s.use.role == "import", s.use.path, s.use.line)))


def structural(code: Code, title: str, scenario: str, fix: str, sites: Iterable[Site], cause: Site | None) -> Finding:
    first, *others = dict.fromkeys(sites)
    if others:
        scenario += f" The same goes for {count(len(others), 'more place')}."
    return Finding(
        file=first.file,
        line=first.line,
        end_line=first.line,
        title=title,
        category="correctness",
        severity="high",
        confidence="high",
        failure_scenario=scenario,
        quote=clip("".join(code.lines(first.file)[first.line - 1 : first.line]).strip(), 300),
        suggestion=fix,
        source="structure",
        cause=cause,
        sites=tuple(others[:MAX_SITES]),
    )


def _may_use(code: Code, symbol: Symbol, path: str) -> bool:
    """Rules out, with no parsing, a file that has its own function of the name or is in another package."""
    if symbol.language.family != "c":
        return True
    if owner := symbol.definition.owner:  # A common name is certain only where its owner's type is written.
        may_tell = is_distinctive(symbol.term) or symbol.language.grammar != "c" or owner in code.text(path)
        return path == symbol.origin or (may_tell and not is_private(symbol))
    return reaches(code, symbol, path, 0, "", deep=False) is not False


def _is_certain(code: Code, trace: Trace, rivals: Rivals, doubts: Doubts, suspect: Suspect) -> bool:
    symbol, use = suspect.symbol, suspect.use
    if code.is_late():
        return False
    if use.role == "import" and symbol.language.scope == "package":
        home = ".".join((symbol.namespace, *symbol.definition.qualified.split(".")[:-1]))
        answer: bool | None = any((i.module, i.name) == (home, symbol.term) for i in code.imports(use.path))
    else:
        answer = reaches(code, symbol, use.path, use.line, "" if use.role == "import" else use.qualifier, deep=True)
    if not answer and is_imported_extension(code, symbol, use):
        return not doubts.about(symbol, use, is_inferred=True) and not code.is_late()
    answer = answer or (answer is None and is_made_as_owner(code, symbol, use)) or answer
    if answer or (
        answer is None and (_is_inherited(rivals, symbol, use) or is_owner_elsewhere(code, trace, symbol, use))
    ):
        return not doubts.about(symbol, use, is_inferred=not answer) and not code.is_late()
    return False


def _is_inherited(rivals: Rivals, symbol: Symbol, use: Reference) -> bool:
    is_own = use.qualifier in SELF or (not use.qualifier and symbol.language.implicit_self)
    is_method = symbol.definition.kind == "function" and not symbol.definition.is_constructor
    return (
        is_own
        and is_method
        and bool(symbol.definition.owner)
        and is_distinctive(symbol.term)
        and rivals.descends(symbol, use)
    )


def _is_new(change: Change, use: Reference) -> bool:
    file = next((file for file in change.files if file.path == use.path), None)
    return file is not None and any(line.new == use.line for line in file.changed_lines())


def _has_vanished(symbol: Symbol) -> bool:
    return symbol.is_gone and not symbol.definition.is_constructor


def _may_refuse_calls(symbol: Symbol) -> bool:
    if symbol.how != "signature" or symbol.language.checks == "neither":
        return False
    old, new = ([(found.signature, found.results) for found in side] for side in (symbol.old, symbol.new))
    if not all(signature for signature, _ in (*old, *new)):
        return False
    return not all(any(was and now and now.covers(was) and a == b for now, b in new) for was, a in old)


def _fault(symbol: Symbol, use: Reference) -> str | None:
    if symbol.is_hidden:
        is_taken = use.role == "import" or (use.role == "use" and use.qualifier)
        return "hidden" if is_taken and use.path != symbol.origin else None
    if use.qualifier == "?" and use.maker and not symbol.definition.owner and not use.call:
        return None  # The key of a literal.
    if _has_vanished(symbol):
        is_loaded = use.role == "import" and symbol.language.family != "php"  # There, an import loads nothing.
        return "gone" if use.role == "use" or is_loaded else None
    language, call, definition = language_of(use.path), use.call, symbol.definition
    if use.role != "use" or call is None or language is None or language.checks == "neither":
        return None
    is_through_type = use.qualifier.rpartition(".")[2] in (definition.owner, "Self") and not definition.is_constructor
    was, now = (
        [
            found.signature.misfit(
                replace(call, positional=call.positional - 1)  # As in `Type.method(self)`.
                if is_through_type and found.signature.receiver and "@classmethod" not in found.header
                else call,
                extra_is_fine=language.checks == "too few",
            )
            for found in side
            if found.signature
        ]
        for side in (symbol.old, symbol.new)
    )
    if all(now) and not all(was):
        return now[0]
    if use.results and use.results == definition.results != symbol.new[0].results:
        return f"expects {count(use.results, 'result')} where it returns {symbol.new[0].results}"
    return None


def _finding(code: Code, group: Sequence[Suspect]) -> Finding:
    symbol, first = group[0].symbol, group[0]
    owner = "" if symbol.definition.is_constructor else symbol.definition.owner
    name, home = f"{owner}.{symbol.term}".lstrip("."), posixpath.basename(symbol.path)
    is_compiled = not symbol.language.dynamic or first.use.path.endswith(("ts", "tsx"))
    outcome = "so it no longer compiles" if is_compiled else "so it fails when it runs"
    if symbol.how == "renamed":
        title, fix = f"`{name}` was renamed but is still used", f"Use `{symbol.new_name}` here."
        scenario = f"The change renames `{name}` to `{symbol.new_name}`. This line has the old name, {outcome}."
    elif symbol.is_hidden:
        title, fix = f"`{name}` is no longer exported but is still imported", f"Export `{name}`, or update this use."
        scenario = f"`{home}` no longer exports `{name}`. This line takes it from there, {outcome}."
    elif symbol.how == "removed":
        title, fix = f"`{name}` was removed but is still used", f"Update this use, or keep `{name}`."
        scenario = f"The change removes `{name}` from `{home}`. This line still uses it, {outcome}."
    else:
        title, fix = f"A call to `{name}` no longer fits its signature", "Update the call to the new signature."
        scenario = f"`{name}` is now `{clip(symbol.new[0].header, 200)}`. This call {first.fault}, {outcome}."
    return structural(code, title, scenario, fix, (Site(s.use.path, s.use.line) for s in group), symbol.cause)
