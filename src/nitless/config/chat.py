"""The operator's settings for chat. A platform is "discord" or "slack"."""

import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from nitless.config.loader import Values
from nitless.config.policy import values_for
from nitless.config.settings import Names, secret_setting
from nitless.core.errors import UsageError
from nitless.core.text import clip

_TOKEN_PREFIXES = {"discord": {"discord_token": ""}, "slack": {"slack_bot_token": "xoxb-", "slack_app_token": "xapp-"}}
_CHANNEL_ID = {"discord": r"\d{15,20}", "slack": r"[CG][A-Z0-9]{6,}"}
_USER_ID = {"discord": r"\d{15,20}", "slack": r"[UW][A-Z0-9]{6,}"}
_ID_HINTS = {
    "discord": "Turn on Developer Mode, right-click the {0} and copy its ID.",
    "slack": "Open the {0}'s details in Slack and copy its ID.",
}
_USER_MAPPING = re.compile(r"\s*([^\s=]+)\s*=>?\s*@?([^\s*=>]+)\s*")


class ChatAccounts(Struct, frozen=True, kw_only=True):
    """The chat bots' tokens and API addresses, which hold for the whole deployment."""

    discord_token: Annotated[str | None, secret_setting("The Discord bot's token.")] = None
    discord_api_url: Annotated[str, Meta(description="Discord's API, or a proxy.")] = "https://discord.com/api/v10"
    slack_bot_token: Annotated[str | None, secret_setting("The Slack app's bot token, `xoxb-…`.")] = None
    slack_app_token: Annotated[str | None, secret_setting("Its app-level token, `xapp-…`, for Socket Mode.")] = None
    slack_api_url: Annotated[str, Meta(description="Slack's API, or GovSlack's.")] = "https://slack.com/api"

    def __repr__(self) -> str:
        return "ChatAccounts(…)"


class ChatSettings(Struct, frozen=True, kw_only=True):
    """The chat channels and users, which may differ by forge and by repository."""

    discord_channel: Annotated[str | int | None, Meta(description="The ID of the channel for sessions.")] = None
    discord_users: Annotated[Names, Meta(description="Who may use it, each as `USER_ID => forge login`.")] = ()
    slack_channel: Annotated[str | None, Meta(description="The ID of the channel for sessions.")] = None
    slack_users: Annotated[Names, Meta(description="Who may use it, each as `MEMBER_ID => forge login`.")] = ()


def accounts_in(values: Values) -> ChatAccounts:
    return ChatAccounts(**values_for(ChatAccounts, values))


def configured_platforms(values: Values) -> list[str]:
    return [platform for platform, tokens in _TOKEN_PREFIXES.items() if any(map(values.get, tokens))]


def has_chat(values: Values) -> bool:
    """Whether the sessions of the repository with these values get a thread."""
    return any(channel_of(platform, values) for platform in configured_platforms(values))


def channel_of(platform: str, values: Values) -> str | None:
    if not (channel := str(values.get(f"{platform}_channel") or "")):
        return None
    if not re.fullmatch(_CHANNEL_ID[platform], channel):
        hint = _ID_HINTS[platform].format("channel")
        raise UsageError(f"{platform}_channel takes an ID, which {clip(channel, 60)!r} is not. {hint}")
    return channel


def all_channels(platform: str, layers: Sequence[Values]) -> set[str]:
    return {channel for layer in layers if (channel := channel_of(platform, layer))}


def logins_of(platform: str, values: Values) -> dict[str, str]:
    """Forge logins by chat user ID. Display names are not accepted, since anyone can take one."""
    logins: dict[str, str] = {}
    for line in values.get(f"{platform}_users", ()):
        if not (mapping := _USER_MAPPING.fullmatch(line)):
            raise UsageError(f"{platform}_users cannot hold {clip(line, 80)!r}. Write each entry like `ID => login`.")
        user, login = mapping.groups()
        if not re.fullmatch(_USER_ID[platform], user):
            hint = _ID_HINTS[platform].format("user")
            raise UsageError(f"{platform}_users takes IDs, which {clip(user, 60)!r} is not. {hint}")
        if logins.setdefault(user, login).lower() != login.lower():
            raise UsageError(f"{platform}_users maps {user} to both {logins[user]} and {login}. Keep one.")
    return logins


def check_chat(top: Values, layers: Sequence[Values]) -> None:
    """Validate the chat settings. `top` is the global layer, and `layers` is every layer, that one included."""
    for platform in _TOKEN_PREFIXES:
        channels = all_channels(platform, layers)
        for layer in layers:
            logins_of(platform, layer)
        if channels:
            _check_account(platform, top)
        elif platform in configured_platforms(top):
            raise UsageError(
                f"{platform.title()} has a token but no channel. Set {platform}_channel to the channel's ID."
            )


def _check_account(platform: str, values: Values) -> None:
    for name, prefix in _TOKEN_PREFIXES[platform].items():
        if not re.fullmatch(rf"{prefix}[!-~]+", values.get(name) or ""):
            which = f"the token that starts with {prefix}" if prefix else "the bot's token, with nothing before it"
            raise UsageError(f"{name} is missing or malformed. Set NITLESS_{name.upper()} to {which}.")
    if (url := values.get(f"{platform}_api_url")) is not None and not re.fullmatch(r"https?://[\w.:/~\[\]-]+", url):
        raise UsageError(f"{platform}_api_url is no web address. Leave it out for the usual one.")
