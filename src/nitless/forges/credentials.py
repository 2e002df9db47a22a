"""What a request carries to prove who sends it."""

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
