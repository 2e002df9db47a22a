"""Sign in to a chat service."""

import urllib.parse
import urllib.request
from contextlib import AbstractAsyncContextManager

from nitless.chat.protocol import Chat
from nitless.config.chat import ChatAccounts


def connect(platform: str, accounts: ChatAccounts) -> AbstractAsyncContextManager[Chat]:
    if platform == "discord":
        from nitless.chat import discord

        return discord.signed_in(accounts, _proxy_for(accounts.discord_api_url))
    from nitless.chat import slack

    return slack.signed_in(accounts, _proxy_for(accounts.slack_api_url))


def _proxy_for(url: str) -> str | None:
    """discord.py ignores the proxy variables, and Slack's SDK ignores NO_PROXY."""
    address = urllib.parse.urlsplit(url)
    return None if urllib.request.proxy_bypass(address.netloc) else urllib.request.getproxies().get(address.scheme)
