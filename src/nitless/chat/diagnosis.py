"""Test the chat settings against the services themselves, for `nitless doctor`."""

from collections.abc import AsyncIterator, Sequence

from nitless.chat.connect import connect
from nitless.chat.protocol import ChatError
from nitless.config.chat import accounts_in, channel_of, configured_platforms, logins_of
from nitless.config.loader import Values
from nitless.core.pulls import Diagnosis


async def diagnose_chat(top: Values, layers: Sequence[Values]) -> AsyncIterator[Diagnosis]:
    for door in configured_platforms(top):
        if not any(logins_of(door, layer) for layer in layers):
            yield Diagnosis(
                f"{door.title()} users", f"Nobody is heard. Set {door}_users to entries like `ID => login`."
            )
        for channel in sorted(set(filter(None, (channel_of(door, layer) for layer in layers)))):
            problem = None
            try:
                async with connect(door, accounts_in(top)) as chat:
                    await chat.check(channel)
            except ChatError as error:
                problem = str(error)
            yield Diagnosis(f"{door.title()} channel {channel}", problem)
