"""Who may ask nitless for work."""

from collections.abc import Collection, Iterable

from nitless.core.pulls import RepoRef
from nitless.forges.protocols import Forge


def plain_login(login: str) -> str:
    """People write `@Dependabot` for `dependabot[bot]`."""
    return login.strip().removeprefix("@").lower().removesuffix("[bot]")


def is_listed(login: str, names: Iterable[str]) -> bool:
    """A name matches the person or the app. `name[bot]` matches only the app, since anyone may register `name`."""
    wanted = {login.lower(), plain_login(login)}
    return any(name.strip().removeprefix("@").lower() in wanted for name in names)


class RepoAccess:
    """Who may make requests in one repository. It asks the forge about each login only once."""

    def __init__(self, forge: Forge, repo: RepoRef, allowed_users: Collection[str] | None) -> None:
        self._forge, self._repo, self._allowed_users = forge, repo, allowed_users
        self._can_write: dict[str, bool] = {}

    async def can_write(self, login: str) -> bool:
        if login not in self._can_write:
            self._can_write[login] = await self._forge.can_write(self._repo, login)
        return self._can_write[login]

    async def is_trigger_user(self, login: str) -> bool:
        """A list replaces the write check, and an empty one allows nobody. `name` in it does not cover `name[bot]`."""
        if self._allowed_users is None:
            return await self.can_write(login)
        return any(name.strip().removeprefix("@").lower() == login.lower() for name in self._allowed_users)
