"""The operator's settings for chat. A door is "discord" or "slack"."""

import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from nitless.config.loader import Values, declared_settings
from nitless.config.settings import Names
from nitless.core.errors import UsageError
from nitless.core.text import clip

_TOKENS = {"discord": {"discord_token": ""}, "slack": {"slack_bot_token": "xoxb-", "slack_app_token": "xapp-"}}
_CHANNEL_ID = {"discord": r"\d{15,20}", "slack": r"[CG][A-Z0-9]{6,}"}
_USER_ID = {"discord": r"\d{15,20}", "slack": r"[UW][A-Z0-9]{6,}"}
_WHERE_TO_LOOK = {
    "discord": "Turn on Developer Mode, right-click the {0} and copy its ID.",
    "slack": "Open the {0}'s details in Slack and copy its ID.",
}
_TIE = re.compile(r"\s*([^\s=]+)\s*=>?\s*@?([^\s*=>]+)\s*")


def _secret(text: str) -> Meta:
    return Meta(description=text, extra={"reach": "secret"})


class ChatAccounts(Struct, frozen=True, kw_only=True):
    """These hold for the whole deployment."""

    discord_token: Annotated[str | None, _secret("The Discord bot's token.")] = None
    discord_api_url: Annotated[str, Meta(description="Discord's API, or a proxy.")] = "https://discord.com/api/v10"
    slack_bot_token: Annotated[str | None, _secret("The Slack app's bot token, `xoxb-…`.")] = None
    slack_app_token: Annotated[str | None, _secret("Its app-level token, `xapp-…`, for Socket Mode.")] = None
    slack_api_url: Annotated[str, Meta(description="Slack's API, or GovSlack's.")] = "https://slack.com/api"

    def __repr__(self) -> str:
        return "ChatAccounts(…)"


class ChatSettings(Struct, frozen=True, kw_only=True):
    """These may differ by forge and by repository."""

    discord_channel: Annotated[str | int | None, Meta(description="The ID of the channel for sessions.")] = None
    discord_users: Annotated[Names, Meta(description="Who is heard, each as `USER_ID => forge login`.")] = ()
    slack_channel: Annotated[str | None, Meta(description="The ID of the channel for sessions.")] = None
    slack_users: Annotated[Names, Meta(description="Who is heard, each as `MEMBER_ID => forge login`.")] = ()


def accounts_in(values: Values) -> ChatAccounts:
    return ChatAccounts(**{name: values[name] for name in declared_settings(ChatAccounts) if name in values})


def configured_platforms(values: Values) -> list[str]:
    return [door for door, tokens in _TOKENS.items() if any(map(values.get, tokens))]


def has_chat(values: Values) -> bool:
    """Whether the sessions of the repository with these values get a thread."""
    return any(channel_of(door, values) for door in configured_platforms(values))


def channel_of(door: str, values: Values) -> str | None:
    if not (channel := str(values.get(f"{door}_channel") or "")):
        return None
    if not re.fullmatch(_CHANNEL_ID[door], channel):
        cure = _WHERE_TO_LOOK[door].format("channel")
        raise UsageError(f"{door}_channel takes an ID, which {clip(channel, 60)!r} is not. {cure}")
    return channel


def logins_of(door: str, values: Values) -> dict[str, str]:
    """By chat user. A name will not do for one, since anyone can take it."""
    logins: dict[str, str] = {}
    for line in values.get(f"{door}_users", ()):
        if not (tie := _TIE.fullmatch(line)):
            raise UsageError(f"{door}_users cannot hold {clip(line, 80)!r}. Write each entry like `ID => login`.")
        user, login = tie.groups()
        if not re.fullmatch(_USER_ID[door], user):
            cure = _WHERE_TO_LOOK[door].format("user")
            raise UsageError(f"{door}_users takes IDs, which {clip(user, 60)!r} is not. {cure}")
        if logins.setdefault(user, login).lower() != login.lower():
            raise UsageError(f"{door}_users ties {user} to both {logins[user]} and {login}. Keep one.")
    return logins


def check_chat(top: Values, layers: Sequence[Values]) -> None:
    """`top` holds for the whole deployment. `layers` are all the tables of settings, that one included."""
    for door in _TOKENS:
        channels = [channel_of(door, layer) for layer in layers]
        for layer in layers:
            logins_of(door, layer)
        if any(channels):
            _check_account(door, top)
        elif door in configured_platforms(top):
            raise UsageError(f"{door.title()} has a token but no channel. Set {door}_channel to the channel's ID.")


def _check_account(door: str, values: Values) -> None:
    for name, prefix in _TOKENS[door].items():
        if not re.fullmatch(rf"{prefix}[!-~]+", values.get(name) or ""):
            which = f"the token that starts with {prefix}" if prefix else "the bot's token, with nothing before it"
            raise UsageError(f"{name} is missing or malformed. Set NITLESS_{name.upper()} to {which}.")
    if (url := values.get(f"{door}_api_url")) is not None and not re.fullmatch(r"https?://[\w.:/~\[\]-]+", url):
        raise UsageError(f"{door}_api_url is no web address. Leave it out for the usual one.")
