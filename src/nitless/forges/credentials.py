"""What a request carries to prove who sends it."""

import base64
from typing import Protocol


class Credentials(Protocol):
    """A source of tokens for API requests."""

    @property
    def hint(self) -> str:
        """What to do if the forge refuses the token, worded as the end of a sentence."""

    async def token(self) -> str | None: ...

    def renew(self, refused: str) -> bool:
        """Forgets a token that was refused. True if `token` can give another."""


class FixedToken:
    """A token from a variable, or none."""

    def __init__(self, value: str | None, hint: str) -> None:
        self._value = value
        self.hint = hint

    async def token(self) -> str | None:
        return self._value

    def renew(self, refused: str) -> bool:
        return False


def basic(user: str, password: str) -> str:
    """What follows `Basic` in the header."""
    return base64.b64encode(f"{user}:{password}".encode()).decode()
