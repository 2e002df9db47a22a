"""Who uses a name, for an agent that is about to change it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from nitless.analysis.languages.modules import namespace
from nitless.analysis.languages.table import family_of
from nitless.analysis.scope.resolve import resolves_to
from nitless.analysis.syntax.line_patterns import is_comment, is_import, looks_like_definition, qualifiers
from nitless.analysis.tracing.head_code import HeadCode, ParseCache
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.config.layers import SettingsLayers
from nitless.core.errors import UsageError
from nitless.core.finding import CodeLocation
from nitless.core.secrets import redact_prompt, remembering
from nitless.core.text import count
from nitless.git.local import open_clone
from nitless.git.search import CommitFiles, Hit
from nitless.publish.agent_text import one_line
from nitless.publish.markdown import blocks
from nitless.review.target import local_target

_MAX_HITS = 1000
_MAX_SHOWN = 30
_MAX_FILES_PARSED = 8
_MAX_FILES_NAMED = 15
_HEADINGS = {
    True: "Uses",
    None: "Possible uses, matched by name",
    False: "The same name, but probably something else",
}


def uses_text(folder: Path, layers: SettingsLayers, qualified: str) -> str:
    """`qualified` is a name such as `total` or `Cart.total`."""
    owner, name = ["", *re.split(r"\.|::|#|->", qualified.strip().removesuffix("()"))][-2:]
    if not re.fullmatch(r"[\w$]{1,200}[?!]?", name):
        raise UsageError("`name` must be one function, type or constant, such as `parse` or `Cart.total`.")
    with open_clone(folder) as clone, remembering():
        review = local_target(clone, layers, "HEAD" if clone.find("HEAD") else None, None)
        code = HeadCode(CommitFiles(review.repo, review.change.revisions.head, review.settings), {}, ParseCache())
        found = code.search([name], {name: _MAX_HITS}, family_of)
        hits = [hit for hit in found.hits[name] if not is_comment(hit.text)]
        code.load(hit.path for hit in hits)
        symbols = list(_definitions(code, hits, name))
        symbols = [symbol for symbol in symbols if owner and symbol.definition.owner == owner] or symbols
        groups: dict[bool | None, list[Hit]] = {answer: [] for answer in _HEADINGS}
        for hit in hits:
            if not any(symbol.is_defined_at(hit) for symbol in symbols):
                groups[_is_use(code, symbols, hit)].append(hit)
        listings = [_listing(_HEADINGS[answer], group, code) for answer, group in groups.items() if group]
        notes = code.limits(lambda path: family_of(path) is not None)
    if name in found.crowded:
        notes.append(f"Only the first {_MAX_HITS:,} lines with this name were read.")
    places = ", ".join(f"{s.origin}:{s.definition.line} ({s.definition.qualified})" for s in symbols)
    return blocks(
        f"Defined at {one_line(places, 800)}." if symbols else f"No definition of {name} was found.",
        *listings,
        "" if any(groups.values()) else "No use was found in the source files.",
        "\n".join(f"Note: {one_line(note)}" for note in notes),
    )


def _definitions(code: HeadCode, hits: Sequence[Hit], name: str) -> Iterator[ChangedSymbol]:
    """The name's definitions, each as if its signature had changed. Only likely files are parsed, if there are any."""
    likely = [hit for hit in hits if looks_like_definition(hit.text, name)]
    for path in list(dict.fromkeys(hit.path for hit in likely or hits if not is_import(hit.text)))[:_MAX_FILES_PARSED]:
        if parsed := code.parsed(path):
            for definition in parsed.named([name]):
                yield ChangedSymbol(
                    change_kind="signature",
                    path=path,
                    origin=path,
                    language=parsed.language,
                    namespace=namespace(parsed.text[:20_000]),
                    old=(definition,),
                    new=(definition,),
                    cause=CodeLocation(path, definition.line),
                )


def _is_use(code: HeadCode, symbols: Sequence[ChangedSymbol], hit: Hit) -> bool | None:
    answers = {
        resolves_to(code, symbol, hit.path, hit.line, "" if is_import(hit.text) else qualifier, deep=False)
        for symbol in symbols
        if family_of(hit.path) == symbol.language.family
        for qualifier in qualifiers(hit.text, symbol.term, hit.path)
    }
    if True in answers:
        return True
    return False if answers == {False} else None


def _listing(heading: str, hits: Sequence[Hit], code: HeadCode) -> str:
    lines = {path: code.masked_lines(path) for path in {hit.path for hit in hits[:_MAX_SHOWN]}}
    shown = ((hit, "".join(lines[hit.path][hit.line - 1 : hit.line])) for hit in hits[:_MAX_SHOWN])
    rows = [one_line(f"{hit.path}:{hit.line}: {redact_prompt(text)}", 200) for hit, text in shown]
    if rest := Counter(hit.path for hit in hits[_MAX_SHOWN:]):
        files = [f"{path} ({number})" for path, number in rest.most_common(_MAX_FILES_NAMED)]
        files += [count(len(rest) - len(files), "more file")] if len(rest) > len(files) else []
        rows.append(one_line(f"{rest.total()} more in {', '.join(files)}", 1000))
    return "\n".join([f"{heading} ({len(hits)}):", *rows])
