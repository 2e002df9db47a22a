"""Decide whether a comment closes a finding. In doubt it does not, since `/nitless:dismiss` always works."""

import re

_MAX_CHARS = 2000
_MENTION = r"@[\w\[\]-]+[ \t,:]+"
_COMMAND = re.compile(
    rf"(?:{_MENTION})?(?:/nitless:|!)dismiss(?:$|\s|[.,:;!](?!\w))|{_MENTION}dismiss:? `?[0-9a-f]{{12}}\b",
    re.IGNORECASE,
)
_VERDICT = r"""won'?t\s*fix | (?:an?\s+)?false[\s-](?:positive|alarm) | by\s+design | on\s+purpose
    | not\s+an?\s+(?:real\s+)?(?:bug|issue|problem) | (?:working\s+|works\s+)?as\s+(?:intended|designed)
    | intended | intentional | \U0001f44e[\U0001f3fb-\U0001f3ff\ufe0f]? | :-1:"""
# Punctuation with no space beside it is code, as in `reject()`, `dismiss.call` or `intended-use`.
_CLAUSE_END = r"[ \t]*(?:$|\n|(?:[.,:;]|!+)(?:\s|$)|[\u2013\u2014]) | [ \t]+(?:\(|-+\s)"
_OPENS_WITH_DISMISSAL = re.compile(
    rf"""(?:{_MENTION})?(?:(?:no|nope|thanks)(?:[,.!:]|\s+-)\s+)?
    (?: (?:(?:this|that|it)(?:\s+is|'s)\s+)?(?:{_VERDICT})(?:{_CLAUSE_END}|\s+(?:because|since|as|here)\b)
      | (?:dismiss(?:ed)?|reject(?:ed)?)(?:{_CLAUSE_END}|\s+as\s+(?:{_VERDICT}))
      | dismiss(?:ed)?\s+(?:because|since)\b
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# The rest of the paragraph asks, doubts, retracts the dismissal, agrees with the finding, or reports a fix.
_SAYS_OTHERWISE = re.compile(
    r"""\? | [.,:;!-]\s*(?:no|not|nope|never|it\s+is(?:\s+not|n't))\W*$
    | \b(?: but | however | actual | maybe | perhaps | unless | not\s+sure | i\s+(?:thought|doubt|wish)
      | good\s+(?:catch|point) | (?:you're|you\s+are)\s+right | any\s?more | no\s+longer | (?<!for\s)(?<!right\s)now
      | (?:will|'ll)\s+(?:fix|change|address) | (?:fixed|addressed|done)(?=\s+(?:it|this|that|in)\b|\s*(?:[.,!]|$))
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_WITHDRAWAL = re.compile(
    r"(?:^|[.!,;:]\s+)(?:so\s+)?I\s+withdraw\s+(?:it|(?:this|the|that|my)\s+finding)\s*(?:[.!:]|$)",
    re.IGNORECASE | re.MULTILINE,
)
_CONDITION = re.compile(r"\b(?:if|unless|once|when|provided|assuming)\b[^.!?\n]*\Z", re.IGNORECASE)
_QUOTED = re.compile(r'```.*?(?:```|\Z)|`[^`\n]*`|"[^"\n]*"|^>.*?$', re.DOTALL | re.MULTILINE)
_FINDING_ID = re.compile(r"\b[0-9a-f]{12}(?:-[0-9a-f]{6})?\b")
_CODE_OR_LINK = re.compile(r"`[^`]*`|https?://\S+")


def dismissed_ids(comment: str, bot_login: str) -> list[str]:
    """The ids that a comment names in `/nitless:dismiss ID`. That is how a finding with no thread is dismissed."""
    if "dismiss" not in comment.lower():
        return []
    from nitless.policy.commands import BOT_NAME, Command, parse_comment  # Its Markdown parser is slow to import.

    command = parse_comment(comment, bot_login) or parse_comment(comment, BOT_NAME)
    if isinstance(command, Command) and command.name == "dismiss":
        return _FINDING_ID.findall(command.argument.lower())
    return []


def is_withdrawal(message: str) -> bool:
    """Whether the agent says, in its own words and with no condition, that it withdraws the finding."""
    text = _QUOTED.sub("", message)
    return any(not _CONDITION.search(text[: found.start()]) for found in _WITHDRAWAL.finditer(text))


def is_rejection(reply: str) -> bool:
    """Only the first paragraph counts, and it must open with the dismissal: not with a quote, or with code."""
    text = reply[:_MAX_CHARS].replace("\r\n", "\n").replace("\u2019", "'").lstrip("\ufeff\n")
    if text.startswith(("    ", "\t")):  # A block of code.
        return False
    paragraph = re.split(r"\n\s*\n", text.strip(), maxsplit=1)[0]
    if _COMMAND.match(paragraph):
        return True
    opening = _OPENS_WITH_DISMISSAL.match(paragraph)
    return bool(opening) and not _SAYS_OTHERWISE.search(_CODE_OR_LINK.sub("code", paragraph))
