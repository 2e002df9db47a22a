"""The definitions of the functions, types, enums and constants that new lines use."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from nitless.analysis.languages.modules import COMMON_PATH_WORDS
from nitless.analysis.languages.table import family_of, has_trait
from nitless.analysis.paths import is_sample, is_test, vendor_folder
from nitless.analysis.syntax.line_patterns import is_comment, is_distinctive, is_import, looks_like_definition
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.search_terms import SearchTerm
from nitless.analysis.tracing.symbols import EditedFile
from nitless.analysis.tracing.trace import Trace
from nitless.context.ranking.locations import RankedLocation
from nitless.git.search import Hit

_MAX_FILES = 50
_MAX_LINES = 1000
_MAX_NAMES = 30
_STRING_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|\s(?://|#)\s.*""")
_TYPE_OR_CONSTANT = re.compile(r"\b_?[A-Z]\w{2,60}\b|\b\w{2,60}_t\b|(?<=struct )\w{3,60}|(?<=enum )\w{3,60}")
_TYPE_KEYWORDS = "class|struct|enum|interface|trait|type|record|protocol|union|object|typealias"
_BEFORE_TYPE = re.compile(rf"\s*(?:[a-z]+(?:\(\w+\))? )*@?(?:{_TYPE_KEYWORDS}) ")
_BEFORE_CONSTANT = re.compile(
    r"(?:#\s*define |.*\b(?:const|static|final) (?:[\w<>\[\].]+ )*|(?:export )?(?:var|val|let) )?"
)
_QUALIFIER = re.compile(r"(\w+)(?:\.|::)$")
_PATH_WORD = re.compile(r"[\w-]+")
_AFTER_CONSTANT = re.compile(r"(?::[^=]+)?\s*=(?![=>])")
# As in Go's `Name Type = 1`. Only for such languages: in `final Log log =`, the type comes first.
_TYPE_AFTER_NAME = re.compile(r" [\w.]+\s*=(?![=>])")
# A common type has thousands of uses, so only the lines that may define it are read.
_DEFINITION_FORMS = (
    *(f"{keyword} {{}}" for keyword in (*_TYPE_KEYWORDS.split("|"), "define")),
    *("{}=", "{} =", "{}  ", "{}\t", "{}:"),
)
_FORMS_WITH_TYPE = ("\t{} ", "const {} ", "var {} ")


class UsedType(Struct, frozen=True):
    """A type or constant that new lines in `paths` use. A line that defines it holds one of `terms`."""

    name: str
    paths: list[str]
    terms: list[str]


def rank_callee(code: HeadCode, trace: Trace, term: SearchTerm) -> Iterator[RankedLocation]:
    hits = (hit for hit in trace.older_hits(term.text) if not is_comment(hit.text))
    found = [hit for hit in hits if looks_like_definition(hit.text, term.text)]
    found.sort(key=lambda hit: hit.text.rstrip().endswith(";"))  # A body says more than a prototype.
    if likeliest := _likeliest(code, term.origin, term.text, found):
        hit, is_sure = likeliest
        score = (22 if is_sure or len(found) <= 2 else 22 / len(found)) * (0.6 if is_test(term.origin) else 1)
        yield RankedLocation(hit.path, hit.line, score, f"defines `{term.text}`", term.text, term.origin, whole=True)


def used_types(edited: Sequence[EditedFile]) -> list[UsedType]:
    """Test files count only if no other source has changed."""
    sources = [each for each in edited if family_of(each.file.path) and each.file.new_blob]
    sources = ([each for each in sources if not is_test(each.file.path)] or sources)[:_MAX_FILES]
    added = {symbol.term for each in edited for symbol in each.symbols if symbol.change_kind == "added"}
    users: dict[str, list[str]] = {}
    for each in sources:
        for name, _ in _type_names(each).most_common():
            if name not in added and (name in users or len(users) < _MAX_NAMES):
                users.setdefault(name, []).append(each.file.path)
    has_types_after = any(has_trait(each.file.path, "constant_blocks") for each in sources)
    forms = _DEFINITION_FORMS + _FORMS_WITH_TYPE * has_types_after
    return [UsedType(name, paths, [form.format(name) for form in forms]) for name, paths in users.items()]


def rank_type(code: HeadCode, trace: Trace, used: UsedType) -> Iterator[RankedLocation]:
    name, families = used.name, set(map(family_of, used.paths))
    hits = {hit for term in (name, *used.terms) for hit in trace.hits(term) if _defines_type(hit, name)}
    own = (hit for hit in hits if hit.path in used.paths or not (vendor_folder(hit.path) or is_sample(hit.path)))
    defining = [hit for hit in own if family_of(hit.path) in families]
    defining.sort(key=lambda hit: (code.files.position(hit.path), hit.line))
    for path in used.paths:
        if likeliest := _likeliest(code, path, name, defining):
            hit, is_sure = likeliest
            if is_sure or (len(defining) == 1 and is_distinctive(name)):
                yield RankedLocation(hit.path, hit.line, 25, f"defines `{name}`", name, path, whole=True, is_type=True)


def modules_of(code: HeadCode, path: str, name: str) -> set[str]:
    """The imported modules that a file takes a name from. Empty if it also uses the name in another way."""
    modules = {found.local: found.module for found in code.imports(path)}
    if name in modules:
        return {modules[name]}
    text = code.text(path)
    starts = (use.start() for use in re.finditer(rf"{re.escape(name)}\b", text))
    qualifiers = {found[1] if (found := _QUALIFIER.search(text[max(at - 60, 0) : at])) else "" for at in starts}
    return {f"{modules[each]}/{each}" for each in qualifiers} if qualifiers <= modules.keys() else set()


def _type_names(edited: EditedFile) -> Counter[str]:
    lines = [line.text[:500] for line in edited.file.changed_lines() if line.new][:_MAX_LINES]
    code = (_STRING_OR_COMMENT.sub("", text) for text in lines if not (is_comment(text) or is_import(text)))
    return Counter(name for text in code for name in _TYPE_OR_CONSTANT.findall(text))


def _defines_type(hit: Hit, name: str) -> bool:
    before, _, after = hit.text[:300].partition(name)
    if re.match(r"\w", after):
        return False
    if _BEFORE_TYPE.fullmatch(before):
        is_mention = has_trait(hit.path, "headers") and not re.match(r"\s*(?:[{:]|final\b|$)", after)
        is_listed_import = before.strip() == "type" and re.fullmatch(r"\s*(?:as \w+)?,?\s*", after)
        return not (is_mention or is_listed_import or is_import(hit.text))
    has_blocks = has_trait(hit.path, "constant_blocks")
    is_assigned = _AFTER_CONSTANT.match(after) or (has_blocks and _TYPE_AFTER_NAME.match(after))
    if has_blocks and before == "\t":
        return bool(is_assigned)
    return bool((is_assigned or "define" in before) and _BEFORE_CONSTANT.fullmatch(before))


def _likeliest(code: HeadCode, path: str, name: str, defining: Sequence[Hit]) -> tuple[Hit, bool] | None:
    """The definition that a name in this file most likely means, and whether an import or its folder says so."""
    hits = [hit for hit in defining if family_of(hit.path) == family_of(path)]
    hits = [hit for hit in hits if is_test(path) or not is_test(hit.path)]
    if not hits:
        return None
    if modules := modules_of(code, path, name):
        words = {word for module in modules for word in _PATH_WORD.findall(module)} - COMMON_PATH_WORDS
        best = max(hits, key=lambda hit: _shared_words(hit.path, words))
        if _shared_words(best.path, words):
            return best, True
        is_own = any(module.startswith((".", "crate", "super", "@/", "~/")) for module in modules)
        return (best, False) if is_own else None  # A library's name, which the project happens to use too.
    near = [hit for hit in hits if hit.path == path]
    near += [hit for hit in hits if posixpath.dirname(hit.path) == posixpath.dirname(path)]
    return (near[0], True) if near else (hits[0], False)


def _shared_words(path: str, words: set[str]) -> int:
    """How much of a file's path an import names. The file's own name counts most."""
    folder, file = posixpath.split(path)
    return 2 * (file.partition(".")[0] in words) + len(words.intersection(folder.split("/")))
