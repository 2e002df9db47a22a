"""What a request carries to prove who sends it."""

import base64
from typing import Protocol


class Credentials(Protocol):
    @property
    def cure(self) -> str:
        """What to do when the forge does not accept these, as the end of a sentence."""

    async def token(self) -> str | None: ...

    def renew(self, refused: str) -> bool:
        """Forgets a token that was refused. True if `token` can give another."""


class FixedToken:
    """A token from a variable, or none."""

    def __init__(self, value: str | None, cure: str) -> None:
        self._value = value
        self.cure = cure

    async def token(self) -> str | None:
        return self._value

    def renew(self, refused: str) -> bool:
        return False


def basic(user: str, password: str) -> str:
    """What follows `Basic` in the header."""
    return base64.b64encode(f"{user}:{password}".encode()).decode()
