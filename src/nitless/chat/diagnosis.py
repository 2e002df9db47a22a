"""Test the chat settings against the services themselves, for `nitless doctor`."""

from collections.abc import AsyncIterator, Sequence

from nitless.chat.connect import connect
from nitless.chat.protocol import ChatError
from nitless.config.chat import accounts_in, all_channels, configured_platforms, logins_of
from nitless.config.loader import Values
from nitless.core.pulls import Diagnosis


async def diagnose_chat(top: Values, layers: Sequence[Values]) -> AsyncIterator[Diagnosis]:
    for platform in configured_platforms(top):
        if not any(logins_of(platform, layer) for layer in layers):
            yield Diagnosis(
                f"{platform.title()} users", f"Nobody is listed. Set {platform}_users to entries like `ID => login`."
            )
        for channel in sorted(all_channels(platform, layers)):
            problem = None
            try:
                async with connect(platform, accounts_in(top)) as chat:
                    await chat.check(channel)
            except ChatError as error:
                problem = str(error)
            yield Diagnosis(f"{platform.title()} channel {channel}", problem)
