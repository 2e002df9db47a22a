"""One contract for both chats: the real libraries, against the fakes."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from nitless.chat.connect import connect
from nitless.chat.protocol import ChatError, ChatLocation, ChatMisconfigured, PostRejected, ThreadGone
from nitless.chat.rate_limit import RateLimiter
from nitless.chat.text import link, text_of
from nitless.config.chat import accounts_in

HELLO = text_of("Hello")


def signed_in(server, **changes):
    return connect(server.platform, accounts_in(server.settings() | changes))


@asynccontextmanager
async def listening(server):
    heard, connected = asyncio.Queue(), asyncio.Event()
    async with signed_in(server) as bot:
        task = asyncio.create_task(bot.listen(heard.put, connected.set))
        await asyncio.wait_for(connected.wait(), 30)
        await asyncio.to_thread(server.connects)
        yield bot, lambda: asyncio.wait_for(heard.get(), 30)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def test_it_hears_people_in_the_channel_and_its_threads(chat):
    async with listening(chat) as (bot, hear):
        await bot.post(ChatLocation(chat.channel), "own", HELLO)
        chat.say("stranger", "@bot I am another bot", as_bot=True)
        asked = chat.say("author", "@bot: is a < b, @maintainer?")
        first = await hear()
        chat.say("maintainer", "See this", asked, files={"log.txt": "…"})
        second = await hear()

    assert (first.user, first.text) == (chat.people["author"], f"is a < b, <@{chat.people['maintainer']}>?")
    assert first.thread == second.thread == ChatLocation(chat.channel, asked.id)
    assert (first.mentions_us, first.has_files, second.mentions_us, second.has_files) == (True, False, False, True)
    assert first.sent_at == pytest.approx(time.time(), abs=60)


async def test_the_bots_own_role_counts_as_a_mention(discord):
    from tests.fakes.chat.discord import BOT_ROLE

    async with listening(discord) as (_, hear):
        discord.say("author", f"<@&{BOT_ROLE}> hello")
        message = await hear()

    assert (message.text, message.mentions_us) == ("hello", True)


async def test_what_is_said_during_a_reconnect_is_heard_after_it(chat):
    async with listening(chat) as (_, hear):
        chat.ask_to_reconnect()
        chat.say("author", "between")

        assert (await hear()).text == "between"
        await asyncio.to_thread(chat.connects, 2)


async def test_it_posts_edits_attaches_and_finds_its_posts_again(chat):
    began = time.time() - 1
    async with signed_in(chat) as bot:
        root = await bot.post(ChatLocation(chat.channel), "root", text_of("At ", link("https://forge.test/a")))
        thread = ChatLocation(chat.channel, root, "A title " * 40)
        assert await bot.find_posts(thread, "note", began) == []
        note = await bot.post(thread, "note", text_of("@everyone <!channel>"))
        file = await bot.attach(thread, "steps.txt", "naïve\n")
        await bot.edit(thread, "note", note, text_of("*edited* @here"))
        for number in range(20):
            chat.say("author", f"Talk {number}")

        assert root in await bot.find_posts(ChatLocation(chat.channel), "root", began)
        assert note in await bot.find_posts(thread, "note", began)
        assert file in await bot.find_posts(thread, "steps.txt", began)

    [opening] = chat.posts()
    assert opening.text == "At https://forge.test/a"
    assert [(each.text, each.files) for each in chat.posts(opening)] == [
        ("*edited* @here", {}),
        ("", {"steps.txt": "naïve\n"}),
    ]


async def test_discord_is_read_back_in_order_from_the_channel_and_its_threads(discord):
    from tests.fakes.chat.discord import BOT_ROLE

    quiet, root = discord.say("author", "too old"), discord.say("author", "too old")
    discord.say("author", "too old", quiet)
    await asyncio.sleep(0.01)
    since = time.time()
    await asyncio.sleep(0.01)
    discord.say("author", "one", root)
    discord.say("author", f"<@&{BOT_ROLE}> two")
    discord.say("author", "three", root)
    discord.say("stranger", "from a bot", root, as_bot=True)
    discord.say("author", "elsewhere", discord.say("author", "elsewhere", channel=discord.other_channel))

    async with signed_in(discord) as bot:
        said = await bot.messages_since([discord.channel, "800000000000000009"], since, [])

    assert [(each.text, each.mentions_us) for each in said] == [("one", False), ("two", True), ("three", False)]
    assert said[0].thread == ChatLocation(discord.channel, root.id)
    assert not [call for call in discord.calls if quiet.id in call]


async def test_slack_gives_what_was_said_since_also_in_an_old_thread_of_a_session(slack):
    quiet, recent, old = (slack.say("author", "too old") for _ in range(3))
    old.id = old.wire["ts"] = f"{time.time() - 90 * 86_400:.6f}"
    slack.say("author", "too old", quiet)
    since = float(slack.messages[-1].id)
    slack.say("author", "one", old)
    slack.say("author", "@bot two")
    slack.say("author", "three", recent)
    slack.say("stranger", "from a bot", recent, as_bot=True)

    async with signed_in(slack) as bot:
        said = await bot.messages_since(["C0000000009", slack.channel], since, [ChatLocation(slack.channel, old.id)])

    assert [(each.text, each.mentions_us) for each in said] == [("one", False), ("two", True), ("three", False)]
    assert said[0].thread == ChatLocation(slack.channel, old.id)
    assert sum("conversations.replies" in call for call in slack.calls) == 2


async def test_a_rate_limit_does_not_start_a_search_of_slack_anew(slack):
    root = slack.say("author", "A thread")
    for number in range(20):
        slack.say("author", f"Talk {number}", root)
    async with signed_in(slack) as bot:
        note = await bot.post(ChatLocation(slack.channel, root.id), "note", HELLO)
        slack.fail("replies", None)
        slack.limit_rate(0, "replies")

        assert await bot.find_posts(ChatLocation(slack.channel, root.id), "note", 0) == [note]

    assert sum("replies" in call for call in slack.calls) == 3


async def test_a_slack_token_that_may_not_read_threads_holds_up_no_post(slack):
    slack.may_read_threads = False
    root = slack.say("author", "A thread")

    async with signed_in(slack) as bot:
        assert await bot.find_posts(ChatLocation(slack.channel, root.id), "note", 0) == []
        with pytest.raises(ChatMisconfigured, match="not_allowed_token_type"):
            await bot.check(slack.channel)


async def test_a_rate_limit_is_waited_out(chat):
    async with signed_in(chat) as bot:
        chat.limit_rate(1)
        began = time.monotonic()
        try:
            await bot.post(ChatLocation(chat.channel), "a", HELLO)
        except ChatError:
            await bot.post(ChatLocation(chat.channel), "a", HELLO)

    assert time.monotonic() - began >= 1
    assert len(chat.posts()) == 1


async def test_a_burst_of_posts_stays_within_the_rate_limit(chat):
    async with signed_in(chat) as bot:
        await asyncio.gather(*(bot.post(ChatLocation(chat.channel), str(number), HELLO) for number in range(7)))

    assert len(chat.posts()) == 7


async def test_pace_allows_a_burst_and_then_spaces_calls():
    pace = RateLimiter(60, burst=3)
    for _ in range(3):
        assert pace.is_free
        await pace.wait()

    assert not pace.is_free


async def test_each_failure_has_its_kind(chat):
    async with signed_in(chat) as bot:
        root = chat.say("author", "A thread")
        thread = ChatLocation(chat.channel, root.id)
        note = await bot.post(thread, "note", HELLO)
        chat.messages.remove(chat.posts(root)[0])
        with pytest.raises(PostRejected):
            await bot.edit(thread, "note", note, HELLO)
        chat.delete_thread(root)
        with pytest.raises(ThreadGone):
            await bot.post(thread, "late", HELLO)
        assert chat.posts() == []
        with pytest.raises(ChatMisconfigured, match=f"Check {chat.platform}_channel"):
            await bot.post(ChatLocation(chat.channel[:-1] + "9"), "lost", HELLO)
        for fault in (503, "cut"):
            chat.fail(chat.POST, fault)
            with pytest.raises(ChatError) as caught:
                await bot.post(ChatLocation(chat.channel), "away", HELLO)
            assert caught.type is ChatError


async def test_a_wrong_token_is_named(chat):
    name = {"discord": "discord_token", "slack": "slack_bot_token"}[chat.platform]

    with pytest.raises(ChatMisconfigured, match=f"NITLESS_{name.upper()}"):
        async with signed_in(chat, **{name: "xoxb-wrong"}):
            pass


async def test_a_discord_bot_that_may_not_read_messages_is_told_which_switch_to_turn(discord):
    discord.may_read_content = False

    async with signed_in(discord) as bot:
        with pytest.raises(ChatMisconfigured, match="Message Content Intent"):
            await bot.listen(asyncio.Queue().put, print)


async def test_a_blocked_websocket_is_reported(discord):
    discord.fail("GET /gateway$", 403)

    async with signed_in(discord) as bot:
        with pytest.raises(ChatError, match="gateway cannot be reached"):
            await bot.listen(asyncio.Queue().put, print)
