"""Why work was skipped, stopped or left unfinished."""

import re

# The code of a review that lacked only a model. Its text form is the message alone, as in every released version.
STRUCTURE_ONLY = "structure_only"

_CODED_TEXT = re.compile(r"([a-z_]+): (.*)", re.DOTALL)


class Reason:
    """A `code` for programs to compare, which may be empty, and a `message` for people to read.

    Output and storage hold it as the text `code: message`, which only `str()` writes and only `parse` reads.
    It is no Struct, because msgspec would then encode it as an object instead of calling the hooks below.
    """

    def __init__(self, code: str, message: str) -> None:
        self.code, self.message = code, message

    @classmethod
    def plain(cls, message: str) -> "Reason":
        """A reason with no code."""
        return cls("", message)

    @classmethod
    def parse(cls, text: str) -> "Reason":
        match = _CODED_TEXT.fullmatch(text)
        return cls(match[1], match[2]) if match else cls.plain(text)

    def __str__(self) -> str:
        return self.message if self.code == STRUCTURE_ONLY else ": ".join(filter(None, (self.code, self.message)))

    def __repr__(self) -> str:
        return f"Reason({self.code!r}, {self.message!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reason) and (self.code, self.message) == (other.code, other.message)

    def __hash__(self) -> int:
        return hash((self.code, self.message))


def encode_reason(value: object) -> str:
    """The `enc_hook` for msgspec."""
    if not isinstance(value, Reason):
        raise NotImplementedError(f"{type(value).__name__} has no JSON form")
    return str(value)


def decode_reason(kind: type, text: str) -> Reason:
    """The `dec_hook` for msgspec."""
    if kind is not Reason:
        raise NotImplementedError(f"{kind.__name__} has no JSON form")
    return Reason.parse(text)
