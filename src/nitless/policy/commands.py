"""Read a comment as a command, as a mention, or as nothing for us. Code, quotes and hidden text do not count."""

import functools
import re
from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token
from msgspec import Struct

from nitless.policy.access import plain_login

MAX_COMMENT_CHARS = 100_000
BOT_NAME = "nitless"  # The Action posts as `github-actions`, which nobody would think to mention.

# Each command, and what may follow it after a mention. With anything else, the mention is a sentence for the agent.
_POLITE = r"(?:[\s,.!?]|please\b|pls\b|thanks\b|thank you\b|again\b|now\b)*"
_THIS_PULL = r"(?:it|(?:this|these|the|my)(?: latest)?(?: (?:pr|mr|pull request|merge request|changes?|commits?))?)"
_COMMIT = r"\b[0-9a-f]{7,64}\b"
_FULL = r",? (?:--)?(?:full|fully|in full|from scratch)\b"
# "for me" is no focus, and "for bugs and fix them" is a task for the agent.
_FOCUS = (
    r",? (?:for|(?:with a )?focus(?:ing)? on|with an eye (?:on|for)) (?!(?:me|us)\b|.*\b(?:and|then) fix\b)"
    r"(?P<focus>\S.*)"
)
_REVIEW = rf"(?: {_THIS_PULL}\b)?(?: again\b)?(?:(?P<full>{_FULL}){_POLITE}|{_FOCUS}|{_POLITE})"
COMMANDS = {
    "review": _REVIEW,
    "pause": rf"(?: review(?:s|ing)?\b)?{_POLITE}",
    "resume": rf"(?: review(?:s|ing)?\b)?{_POLITE}",
    "resolve": rf"(?: all\b)?(?: (?:open )?findings\b)?{_POLITE}",
    "describe": rf"(?: {_THIS_PULL}\b)?{_POLITE}",
    "remember": r"(?:[\s:,].*)?(?<!\?)",
    "help": _POLITE,
    "model": r"(?: \S+)?",
    "pr": _POLITE,
    "stop": _POLITE,
    "status": _POLITE,
    "dismiss": r":? `?[0-9a-f]{12}\b.*",  # A finding's id.
    "accept": rf"(?: `?{_COMMIT}`?)?{_POLITE}",
    "allow": r"(?:,? @\S+)+",
}
NO_SUCH_COMMAND = "There is no such command. Say `/nitless:help` for a list, or mention me."
PULL_COMMANDS = ("review", "accept", "pause", "resume", "resolve", "describe")  # These need a pull request.
MAX_FOCUS_CHARS = 200

_PREFIXED = re.compile(r"(?:/nitless:|!)([a-z]+)(?![\w/\[-])[.!]*(.*)", re.IGNORECASE)
_BARE = re.compile(r"\s*![a-z][\w-]{0,50}[.!]*\s*", re.IGNORECASE)
_NAMESPACED = re.compile(r"/nitless:(\S{0,50})", re.IGNORECASE)
_OPENING = re.compile(r"[\s,:]*(?:(?:please|pls|(?:can|could|would) you)[\s,]+)*(?:re-?(?=review))?([a-z]+)(.*)", re.I)
_REMEMBERED = re.compile(r"(?:/nitless:|!|@[^@\n]{1,100}?)remember\b[\s:,]*(?:that\s)?(.*)", re.I | re.DOTALL)
_QUOTING_TAG = re.compile(r"<(/?)(?:code|pre|kbd|samp|tt|blockquote|q)\b", re.IGNORECASE)
_MARKDOWN = MarkdownIt("commonmark")


class Command(Struct, frozen=True):
    """A command in a comment, such as `!review`."""

    name: str
    argument: str = ""

    @property
    def commit(self) -> str:
        """The commit that the argument names, if any."""
        found = re.search(_COMMIT, self.argument.lower())
        return found[0] if found else ""

    @property
    def is_plain(self) -> bool:
        """Whether nothing follows the name that could change its meaning, as in `!resolve conflicts`."""
        return not self.argument or bool(re.fullmatch(COMMANDS[self.name], f" {self.argument}", re.IGNORECASE))

    @property
    def is_full(self) -> bool:
        """Whether `review` asks to read everything again."""
        found = re.fullmatch(_REVIEW, f" {self.argument}", re.IGNORECASE)
        return bool(found and found["full"])

    @property
    def focus(self) -> str:
        """What `review` asks to look for, if anything. The text is untrusted."""
        found = re.fullmatch(_REVIEW, f" {self.argument}", re.IGNORECASE)
        focus = (found["focus"] or "") if found else ""
        return re.sub(r",? (?:please|pls|thanks)$", "", focus[:MAX_FOCUS_CHARS].rstrip(" .!?"), flags=re.IGNORECASE)


class Mention(Struct, frozen=True):
    """A comment that mentions the bot and gives no command. `prompt` is its text without the mention."""

    prompt: str


def parse_comment(body: str, bot_login: str) -> Command | Mention | None:
    """Accepts `@bot x`, and at the start of a line `/nitless:x` and `!x`. The first command wins.

    An unknown name is a command only after `/nitless:` or a mention, since `!x` may be for another bot.
    """
    return _parse(body[:MAX_COMMENT_CHARS], bot_login)


def is_bare_command(body: str) -> bool:
    """Whether a comment is only a `!word`. In a conversation with us it is meant for us, even if it is unknown."""
    return bool(_BARE.fullmatch(body))


@functools.lru_cache(maxsize=32)  # Each listener parses the same comment, and the slowest takes a second.
def _parse(body: str, bot_login: str) -> Command | Mention | None:
    mention = re.compile(rf"(?<![\w@/.-])@{re.escape(plain_login(bot_login))}(?:\[bot\])?(?![\w/-]|\.\w)", re.I)
    body = re.sub(r"\r\n?", "\n", body.removeprefix("\ufeff"))
    if not (mention.search(body) or re.search(r"/nitless:|![a-z]", body, re.IGNORECASE)):
        return None
    paragraphs: set[range] = set()  # Those that mention us.
    unknown = None
    for paragraph, line in _unquoted_lines(body):
        if (found := _PREFIXED.fullmatch(line)) and found[1].lower() in COMMANDS:
            return _with_source_text(Command(found[1].lower(), found[2].strip().strip("`")), body, paragraph)
        if found := _NAMESPACED.match(line):
            unknown = Command(found[1].lower())
        if found := mention.search(line):
            if command := _after_mention(line[found.end() :]):
                return _with_source_text(command, body, paragraph)
            paragraphs.add(paragraph)
    if not paragraphs:
        return unknown
    addressed = {number for paragraph in paragraphs for number in paragraph}
    removal = re.compile(rf"{mention.pattern}[,:]? ?", re.IGNORECASE)
    lines = (removal.sub("", line) if number in addressed else line for number, line in enumerate(body.split("\n")))
    return Mention("\n".join(lines).strip())


def _after_mention(text: str) -> Command | None:
    if found := _PREFIXED.fullmatch(text.strip()):
        name, rest = found[1].lower(), found[2]
        return Command(name, rest.strip().strip("`"))
    found = _OPENING.fullmatch(text)
    if not found or (name := found[1].lower()) not in COMMANDS or not re.fullmatch(COMMANDS[name], found[2], re.I):
        return None
    command = Command(name, found[2].strip().strip("`"))
    is_special_review = name == "review" and (command.is_full or command.focus)
    return command if is_special_review or name in ("model", "allow", "accept", "dismiss") else Command(name)


def _with_source_text(command: Command, body: str, paragraph: range) -> Command:
    """`remember` takes the rest of its paragraph as it was typed, since parsing drops `@`, `*` and line breaks."""
    if command.name != "remember":
        return command
    source = "\n".join(body.split("\n")[paragraph.start : paragraph.stop])
    found = _REMEMBERED.search(source)
    return Command(command.name, " ".join(found[1].split()) if found else command.argument)


def _unquoted_lines(body: str) -> Iterator[tuple[range, str]]:
    """Each line outside quotes and code blocks, with the source lines of its paragraph."""
    open_tags = 0
    for block in _outside_quotes(_MARKDOWN.parse(body)):
        if block.type == "html_block":
            open_tags = _after_tags(block, open_tags)
        elif block.type == "inline":
            parts = []
            for token in block.children or ():
                if token.type == "html_inline":
                    open_tags = _after_tags(token, open_tags)
                elif token.type in ("softbreak", "hardbreak"):
                    parts.append("\n")
                elif token.type == "text" and not open_tags:
                    parts.append(token.content)
                elif token.type == "code_inline" and not open_tags:
                    # Inline code may be an argument, but never a mention.
                    parts.append(f"`{token.content.replace('@', '')}`")
            for line in "".join(parts).split("\n"):
                yield range(*block.map or (0, 0)), " ".join(line.split())


def _outside_quotes(blocks: Iterable[Token]) -> Iterator[Token]:
    depth = 0
    for block in blocks:
        if block.type in ("blockquote_open", "blockquote_close"):
            depth += block.nesting
        elif not depth:
            yield block


def _after_tags(token: Token, open_tags: int) -> int:
    """How many HTML tags that quote are open after this token."""
    for closes in _QUOTING_TAG.findall(token.content):
        open_tags = max(open_tags - 1, 0) if closes else open_tags + 1
    return open_tags
