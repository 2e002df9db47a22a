"""Reasons why a use that looks broken may still work. Each check gives its reason, or None."""

import posixpath
import re
from functools import cached_property

from nitless.analysis.findings.same_name import SameNameDefinitions
from nitless.analysis.languages import patterns
from nitless.analysis.languages.table import adds_dependency, family_of, is_header
from nitless.analysis.paths import is_prose, vendor_folder
from nitless.analysis.scope.inheritance import ancestors, is_extended, without_unrelated_types
from nitless.analysis.scope.resolve import origin_of
from nitless.analysis.syntax.line_patterns import SELF, indent, is_comment, is_distinctive, looks_like_definition
from nitless.analysis.syntax.references import MAX_PER_FILE, Reference, node_at
from nitless.analysis.syntax.variables import is_rebound
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.analysis.tracing.trace import Trace
from nitless.core.change import Change

_EXAMPLES = re.compile(r"(?:^|/)(?:samples?|examples?|demos?|docs?|templates?)/", re.IGNORECASE)
_MAX_STALE_FILES = 6
_FIXED_MEMBER = re.compile(r"\b(?:private|static|const)\b")


class UncertaintyChecks:
    """The checks that keep a suspect use from being reported. Any one reason is enough.

    With `is_compiled`, a compiler has read the files that are too large to search.
    """

    def __init__(self, code: HeadCode, change: Change, trace: Trace, *, is_compiled: bool = False) -> None:
        self._code, self._change, self._trace, self._is_compiled = code, change, trace, is_compiled
        self._same_named = SameNameDefinitions(code, trace)
        self._by_symbol: dict[ChangedSymbol, str | None] = {}

    def reason(self, symbol: ChangedSymbol, use: Reference) -> str | None:
        """Why this use may still work, or None."""
        return (
            ("only a type checker follows a re-export" if symbol.is_import else None)
            or self.about_definition(symbol)
            or ("it may use a release" if may_use_release(self._code, symbol, use.path) else None)
            or (None if symbol.language.modules.is_compiled(self._code, use.path) else "no module holds its file")
            or _may_mean_another(symbol, use)
            or self._shadowed(symbol, use)
            or self._same_named.may_satisfy(symbol, use)
            or self._other_scope(symbol, use)
            or self._inherited(symbol)
            or ("the check was cut short" if self._code.timed_out() else None)
        )

    def about_definition(self, symbol: ChangedSymbol) -> str | None:
        """Why the definition may not have changed as it seems, whoever uses it."""
        if symbol not in self._by_symbol:
            changed = self._still_exported if symbol.is_unexported else self._hidden_signature
            check = self._still_there if symbol.is_gone else changed
            self._by_symbol[symbol] = self._incomplete_search(symbol) or check(symbol)
        return self._by_symbol[symbol]

    def _incomplete_search(self, symbol: ChangedSymbol) -> str | None:
        is_global, folder = symbol.language.scope == "global", posixpath.dirname(symbol.path)
        is_module_level = symbol.language.scope == "module" and not symbol.definition.owner
        if (symbol.term in self._trace.found.crowded and not is_module_level) or (is_global and self._code.unsearched):
            return "the search was cut short"
        changed = {file.path for file in self._change.files} | {file.path for file in self._change.left_out}
        unread = (path for path in self._unread if family_of(path) == symbol.language.family)
        if any(is_global or path in changed or posixpath.dirname(path) == folder for path in unread):
            return "a file that was not searched may define it"
        if is_global and symbol.is_gone and not symbol.definition.owner:
            vendored = (hit for hit in self._code.lines_with(symbol.term, vendor_folder) if not is_comment(hit.text))
            if any(looks_like_definition(hit.text, symbol.term) and hit.path != symbol.origin for hit in vendored):
                return "vendored code defines it"
        return None

    def _still_there(self, symbol: ChangedSymbol) -> str | None:
        """The language, a macro, a generator or a library may supply a name whose definition is gone."""
        language, name, is_member = symbol.language, symbol.term, bool(symbol.definition.owner)
        if self._is_written_again(symbol):
            return "the change may define it anew"
        if self._code.is_untracked(symbol.path):
            return "the build may write its file"
        is_builtin = name in language.builtins.split() and not (is_member and "global_builtins" in language.traits)
        if is_builtin or name.startswith("__"):
            return "the language defines it"
        if symbol.owner_changed and not (self._is_compiled and language.dynamic and self._has_known_parents(symbol)):
            return "a new parent may define it"
        if any(found.conditional or patterns.OVERRIDES.search(found.header) for found in symbol.old):
            return "it stood in for another definition"
        if "polyfills" in language.traits and not is_member and self._may_be_polyfill(symbol):
            return "a library may define it"
        if "host_globals" in language.traits and not is_member and self._may_be_global(symbol):
            return "it may be a global name too"
        return self._supplied_by_its_file(symbol) or self._supplied_by_the_change(symbol) or self._still_named(symbol)

    def _has_known_parents(self, symbol: ChangedSymbol) -> bool:
        return ancestors(self._code, symbol) is not None

    def _is_written_again(self, symbol: ChangedSymbol) -> bool:
        """Whether an added line has the name where syntax that we cannot follow may define it.

        That is any line of a build file, and any mention but a member access in a language with macros or global names.
        """
        language, name = symbol.language, re.escape(symbol.term)
        in_code = ["(?!)"]
        if language.has_macros or language.scope == "global":
            in_code.append(rf"(?<![\w.])(?<!->){name}(?!\w)")
        if language.dynamic and symbol.definition.owner:  # As in `other.name = 1`, or a string for reflection.
            in_code.append(rf"[.>'\"]{name}(?![\w(])")
        own, other = re.compile("|".join(in_code)), re.compile(rf"(?:\b|-D){name}\b")
        return any((own if family_of(path) == language.family else other).search(text) for path, text in self._added)

    def _supplied_by_its_file(self, symbol: ChangedSymbol) -> str | None:
        definition, language, text = symbol.definition, symbol.language, self._code.text(symbol.origin)
        if definition.is_exported and patterns.INDIRECT_EXPORTS.search(text):
            return "its file may export it in another way"
        if (
            language.arity_errors == "neither"
            and definition.owner
            and definition.kind == "value"
            and not symbol.new_name
        ):
            return "a field needs no definition"
        if "properties" in language.traits and definition.kind == "function" and re.match("get|set|is", symbol.term):
            texts = (text, *(line for _, line in self._added))
            if any(map(_as_property(symbol.term).search, texts)):
                return "a property stands for it"
        if not definition.owner:
            return "it may be made at run time" if language.dynamic and patterns.MAKES_GLOBALS.search(text) else None
        if self._is_compiled:
            text = without_unrelated_types(self._code, symbol)
        may_be_made = language.dynamic or definition.kind == "function" or not is_distinctive(symbol.term)
        return "it may be generated" if may_be_made and re.search(language.generators, text) else None

    def _may_be_polyfill(self, symbol: ChangedSymbol) -> bool:
        """Whether the removed definition may have been a polyfill. It likely was if many files still use the name."""
        users = {hit.path for hit in self._trace.hits(symbol.term) if family_of(hit.path)}
        is_plain = not is_distinctive(symbol.term) or symbol.term.endswith("_t")
        if symbol.new_name and symbol.term.lower() not in symbol.new_name.lower():
            is_plain = False  # A polyfill may be removed or get a prefix, but is never given an unrelated name.
        return is_plain or bool(patterns.SHIM.search(symbol.path)) or len(users) > _MAX_STALE_FILES

    def _may_be_global(self, symbol: ChangedSymbol) -> bool:
        """Whether the removed line only declared or aliased a global name, as in `const URL = require("url").URL`."""
        definition = symbol.definition
        deleted = (line for file in self._change.files if file.path == symbol.origin for line in file.changed_lines())
        text = next((line.text for line in deleted if line.old == definition.line), "")
        is_alias = definition.kind == "value" and (patterns.LOADS_MODULE.search(text) or f".{symbol.term}" in text)
        return not definition.is_exported and bool(is_alias or patterns.DECLARATIONS_FILE.search(symbol.path))

    def _supplied_by_the_change(self, symbol: ChangedSymbol) -> str | None:
        # In these languages a name can move to a dependency with no edit to its uses.
        may_move_out = symbol.language.scope in ("package", "global")
        is_type_or_free = symbol.definition.kind == "type" or not symbol.definition.owner
        for path, text in self._added:
            if may_move_out and is_type_or_free and adds_dependency(path, text):
                return "a new dependency may supply it"
            if path == symbol.origin and _may_supply_name(symbol, text):
                return "its file gained a source of names"
        return None

    def _still_named(self, symbol: ChangedSymbol) -> str | None:
        """The symbol's file may still bind the name: by an import, an assignment, or a macro that defines it."""
        if self._code.text(symbol.origin) and not self._code.parsed(symbol.origin):
            return "its file cannot be parsed"
        language, is_member = symbol.language, bool(symbol.definition.owner)
        text_may_define = language.has_macros or (language.dynamic and is_member)
        # The compiler has checked the code, so only reflection could define the name, and that needs it as a string.
        if self._is_compiled and not language.has_macros:
            text_may_define &= bool(re.search(rf"['\"]{re.escape(symbol.term)}['\"]", self._code.text(symbol.origin)))
        methods = self._unrelated_methods(symbol, symbol.origin)
        for use in self._code.references(symbol.origin, symbol.term):
            if use.role == "binding" and use.line in methods:
                continue
            if use.role in ("binding", "import") and (not is_member or (language.dynamic and use.qualifier)):
                return "its file still has the name"
            if use.role != "comment" and not use.qualifier and self._trace.is_added(use):
                return "the change writes the name again"
            if use.role == "text" and text_may_define and not (use.is_quoted and "headers" in language.traits):
                return "its file still has the name"
        return None

    def _unrelated_methods(self, symbol: ChangedSymbol, path: str) -> set[int]:
        """The lines of methods named like a removed function. They need a receiver, so they cannot replace it."""
        parsed = self._code.parsed(path)
        if parsed is None or symbol.definition.owner or symbol.language.implicit_self:
            return set()
        return {found.line for found in parsed.named([symbol.term]) if found.owner and found.kind == "function"}

    def _still_exported(self, symbol: ChangedSymbol) -> str | None:
        parsed = self._code.parsed(symbol.origin)
        if parsed is None or parsed.root.find(kind="ERROR"):
            return "its file cannot be parsed"
        if (
            patterns.DECLARATIONS_FILE.search(symbol.origin)
            or patterns.INDIRECT_EXPORTS.search(parsed.text)
            or any(d.conditional for d in symbol.old)
        ):
            return "its file may export it in another way"
        exports = parsed.root.find_all(any=[{"kind": "export_clause"}, {"kind": "assignment_expression"}])
        texts = (text for node in exports if symbol.term in (text := node.text()))
        return "it is exported further on" if any(text[0] == "{" or "exports" in text for text in texts) else None

    def _hidden_signature(self, symbol: ChangedSymbol) -> str | None:
        """The signature that we read may not be the one that callers get."""
        language, definition = symbol.language, symbol.definition
        if any(re.search(language.wrappers, found.header) for found in symbol.new):
            return "a decorator may change what it takes"
        if "open_classes" in language.traits and len(symbol.new) < len(symbol.old):
            return "one of two methods with the name is gone, and other code may supply it"
        is_made_by_method = "bare_calls" in language.traits and definition.is_constructor
        if is_made_by_method and re.search(language.generators, self._code.text(symbol.origin)):
            return "`new` may not pass its arguments on"
        if "headers" not in language.traits and any(found.conditional for found in symbol.new):
            return "it depends on the build"
        is_static = not definition.owner and definition.header.startswith("static")
        if "headers" in language.traits and language.overloads and not (is_header(symbol.path) or is_static):
            return "its defaults are in a header"
        if language.overloads and any(path == symbol.origin and _may_supply_name(symbol, t) for path, t in self._added):
            return "its file gained a source of overloads"
        return None

    def _other_scope(self, symbol: ChangedSymbol, use: Reference) -> str | None:
        """The modules and types that led to the symbol must mean here what the file's imports say."""
        code, origin = self._code, origin_of(self._code, use)
        parsed = code.parsed_at(use.path, use.line)
        if parsed is None:
            return "the file cannot be parsed"
        root = (origin.name if origin else use.qualifier).partition(".")[0]
        for found in (found for found in code.imports(use.path) if found.local in (root, symbol.term, "*")):
            start = node_at(parsed, found.line, indent(code.lines(use.path)[found.line - 1]))
            if "comment" in start.kind() or start.range().start.line + 1 < found.line:
                return "the import is in a comment or a string"
            functions = (around for around in parsed.definitions([found.line]) if around.kind == "function")
            if any(not around.start <= use.line <= around.end for around in functions):
                return "the import is in another function"
        if not root.isidentifier() or root in SELF:
            return None
        if use.path != symbol.origin and parsed.named([root]) and not code.imports_named(use.path, root):
            return "the file has its own" if parsed.language.scope in ("module", "package") else None
        is_hidden = code.imports_named(use.path, root) and any(
            found.kind != "value" or "require(" not in code.lines(use.path)[found.line - 1]
            for found in parsed.named([root])
            if not found.owner
        )
        node, is_value = node_at(parsed, use.line, use.column), not origin or origin.is_call
        is_variable = is_value and is_rebound(node, root, parsed.language)
        return "another name hides the import" if is_hidden or is_variable else None

    def _shadowed(self, symbol: ChangedSymbol, use: Reference) -> str | None:
        """A variable, parameter or inner function of the same name may hide the symbol."""
        parsed, term = self._code.parsed(use.path), symbol.term
        if parsed is None:
            return "the file cannot be parsed"
        declared = (
            self._unrelated_methods(symbol, use.path) if symbol.is_gone else {f.line for f in parsed.named([term])}
        )
        others = self._code.references(use.path, term)
        bindings = [other for other in others if other.role == "binding" and other.line not in declared]
        if len(others) == MAX_PER_FILE:
            return "the file was not read to its end"
        if use.qualifier:
            return "it is assigned" if symbol.language.dynamic and any(other.qualifier for other in bindings) else None
        return "the file has its own" if any(not other.qualifier for other in bindings) else None

    def _inherited(self, symbol: ChangedSymbol) -> str | None:
        definition, language = symbol.definition, symbol.language
        if definition.is_constructor and language.adopts:
            is_alone = ancestors(self._code, symbol) == set() and not is_extended(self._code, symbol)
            return None if is_alone else "a protocol may supply an initializer"
        if not definition.owner or definition.is_constructor or not (symbol.is_gone or language.overloads):
            return None
        text = self._code.text(symbol.origin)
        is_field = definition.kind == "value" and not language.extensible and language.scope == "package"
        is_fixed = is_field or _FIXED_MEMBER.search(definition.header.partition("(")[0])
        may_be_foreign = f"extension {definition.owner}" in text
        if is_fixed and not (language.dynamic or may_be_foreign):
            return None
        is_marked = "marked_overrides" in language.traits and not re.search(r"\bnew\b", definition.header)
        if is_marked and symbol.is_gone and is_distinctive(symbol.term):
            return None
        is_own_name = is_distinctive(symbol.term) and (
            "impl_blocks" not in language.traits or "pub" in definition.header
        )
        if not is_own_name and is_extended(self._code, symbol):
            return "a library may extend the type"
        return "a parent outside the repository may define it" if ancestors(self._code, symbol) is None else None

    @cached_property
    def _unread(self) -> set[str]:
        files = self._code.files
        too_large = () if self._is_compiled else files.too_large
        return (files.blobs.keys() - set(files.paths)) | {*files.missing, *too_large}

    @cached_property
    def _added(self) -> list[tuple[str, str]]:
        files = [file for file in self._change.files if not is_prose(file.path)]
        lines = ((file.path, line.text[:500]) for file in files for line in file.changed_lines() if line.new)
        return [(path, text) for path, text in lines if not is_comment(text)]


def _as_property(accessor: str) -> re.Pattern[str]:
    name = re.escape(accessor)
    return re.compile(rf"(?i)\bva[lr] (?:is)?{re.sub('^(?:get|set|is)', '', name)}\b|JvmName\(\"{name}\"")


def _may_supply_name(symbol: ChangedSymbol, line: str) -> bool:
    """Whether an added line may supply the name. An import adds no member, but may add a nested type or extension."""
    definition = symbol.definition
    if "headers" in symbol.language.traits and definition.owner and patterns.LONE_MACRO.search(line):
        return True  # A macro may expand to members.
    if "impl_blocks" in symbol.language.traits and definition.owner and line.startswith("impl") and "Deref" not in line:
        is_field = definition.kind == "value" and definition.name.islower()
        return not is_field and bool(patterns.MAKES_NAMES.search(line))  # A trait has no fields.
    may_extend = (
        symbol.language.extensible
        and "static " not in definition.header
        and (symbol.language.adopts or not definition.is_constructor)
    )
    is_fixed = definition.owner and definition.kind != "type" and not may_extend
    return bool(patterns.MAKES_NAMES.search(line) or (not is_fixed and patterns.IMPORTS_NAMES.search(line)))


def _may_mean_another(symbol: ChangedSymbol, use: Reference) -> str | None:
    definition, language, call = symbol.definition, symbol.language, use.call
    if (
        "headers" in language.traits
        and language.overloads
        and definition.is_constructor
        and call
        and call.positional == 1
    ):
        return "it may be a copy"
    if not (symbol.is_gone and definition.owner):
        return None
    if "free_functions" in language.traits and not (use.qualifier or is_distinctive(symbol.term)):
        return "a library may have a function of the name"
    if "open_classes" in language.traits and definition.kind == "type" and not use.qualifier:
        is_common = not is_distinctive(symbol.term) or symbol.term.endswith("Error")
        return "a library may have a constant of the name" if is_common or not symbol.new_name else None
    if language.extensible and call and use.qualifier.rpartition(".")[2] not in (definition.owner, "Self"):
        never_fitted = all(found.signature and found.signature.mismatch(call) for found in symbol.old)
        return "it never fitted, so it means an extension" if never_fitted else None
    return None


def may_use_release(code: HeadCode, symbol: ChangedSymbol, path: str) -> bool:
    """An example that is a project of its own often builds against a released version."""
    in_example, defined_there = (_EXAMPLES.search(each.partition("src/")[0]) for each in (path, symbol.path))
    if not in_example or defined_there or "headers" in symbol.language.traits:
        return False
    folders = (code.nearest(path, name) for name in patterns.PROJECT_FILES)
    has_own_project = any(folder and not symbol.path.startswith(f"{folder}/") for folder in folders)
    return has_own_project or symbol.language.scope in ("package", "global")
