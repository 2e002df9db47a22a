"""Just enough of GraphQL's grammar to see which fields a query asks for."""

import re

from msgspec import Struct

from nitless.broker.exchange import Refused

_MAX_QUERY_CHARS = 100_000
MAX_DEPTH = 40
# Block strings and odd line ends are not matched, so they are refused: two parsers could split them differently.
_TOKEN = re.compile(
    r"""(?:[ \t\r\n,]+|\#[ -~\t]*(?=[\r\n]|\Z))
      | (?P<token>(?!\"\"\")"(?:[^"\\\x00-\x1f]|\\[ -~])*"
      | \.\.\. | [_A-Za-z]\w* | -?\d[\d.eE+-]* | [!$&():=@\[\]{|}])""",
    re.VERBOSE | re.ASCII,
)


class Field(Struct):
    """A fragment is a field named `...Name`, or `...` if it is inline."""

    name: str
    arguments: dict[str, list[str]]
    below: list["Field"]


class Parser:
    def __init__(self, text: str) -> None:
        if len(text) > _MAX_QUERY_CHARS:
            raise Refused("The query is too long.", 413)
        tokens, offset = list[str](), 0
        while offset < len(text):
            if not (found := _TOKEN.match(text, offset)):
                raise _malformed()
            tokens += filter(None, [found["token"]])
            offset = found.end()
        self._tokens = tokens[::-1]

    def document(self) -> tuple[list[list[Field]], dict[str, list[Field]]]:
        queries, fragments = [], dict[str, list[Field]]()
        while self._tokens:
            if self._accept("fragment"):
                name = f"...{self._name()}"
                self._expect("on")
                self._name()
                self._directives()
                fragments.setdefault(name, []).extend(self._selection(0))
                continue
            if self._accept("query"):
                if self._peek() not in ("(", "{", "@"):
                    self._name()
                if self._peek() == "(":
                    self._group()
                self._directives()
            elif self._peek() != "{":
                raise Refused("Only GraphQL queries pass. The forge is read-only from a sandbox.")
            queries.append(self._selection(0))
        return queries, fragments

    def _selection(self, depth: int) -> list[Field]:
        if depth > MAX_DEPTH:
            raise Refused("The query is nested too deeply.", 400)
        self._expect("{")
        fields = [self._field(depth)]
        while not self._accept("}"):
            fields.append(self._field(depth))
        return fields

    def _field(self, depth: int) -> Field:
        if self._accept("..."):
            if self._accept("on"):
                self._name()
            elif self._peek() not in ("{", "@"):
                name = self._name()
                self._directives()
                return Field(f"...{name}", {}, [])
            self._directives()
            return Field("...", {}, self._selection(depth + 1))
        name = self._name()
        if self._accept(":"):  # That was an alias.
            name = self._name()
        arguments = self._arguments()
        self._directives()
        return Field(name, arguments, self._selection(depth + 1) if self._peek() == "{" else [])

    def _arguments(self) -> dict[str, list[str]]:
        arguments: dict[str, list[str]] = {}
        if self._accept("("):
            while not self._accept(")"):
                if (name := self._name()) in arguments:
                    raise _malformed()
                self._expect(":")
                arguments[name] = ["$", self._name()] if self._accept("$") else self._group()
        return arguments

    def _directives(self) -> None:
        while self._accept("@"):
            self._name()
            self._arguments()

    def _group(self) -> list[str]:
        """One token, or all up to the bracket that closes it."""
        taken, depth = [], 0
        while True:
            taken.append(token := self._take())
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            if depth <= 0:
                return taken

    def _name(self) -> str:
        if not (token := self._take()).isidentifier():
            raise _malformed()
        return token

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise _malformed()

    def _accept(self, token: str) -> bool:
        return self._peek() == token and bool(self._take())

    def _peek(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def _take(self) -> str:
        if not self._tokens:
            raise _malformed()
        return self._tokens.pop()


def _malformed() -> Refused:
    return Refused("The query could not be read. Write plain GraphQL, without block strings.", 400)
