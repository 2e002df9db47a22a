"""Who may ask nitless for work."""

from collections.abc import Iterable


def plain_login(login: str) -> str:
    """People write `@Dependabot` for `dependabot[bot]`."""
    return login.strip().removeprefix("@").lower().removesuffix("[bot]")


def is_listed(login: str, names: Iterable[str]) -> bool:
    """A name matches the person or the app. `name[bot]` matches only the app, since anyone may register `name`."""
    wanted = {login.lower(), plain_login(login)}
    return any(name.strip().removeprefix("@").lower() in wanted for name in names)


def is_trigger_user(login: str, allowed_users: Iterable[str] | None, can_write: bool) -> bool:
    """A list replaces the write check, and an empty one allows nobody. `name` does not allow the app `name[bot]`."""
    if allowed_users is None:
        return can_write
    return any(name.strip().removeprefix("@").lower() == login.lower() for name in allowed_users)
