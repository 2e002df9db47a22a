"""Find the tokens of known providers, with the patterns of detect-secrets. Its online verification is never called."""

import re
import string
from collections.abc import Iterator
from functools import cache

Match = tuple[str, int, int]  # The rule, and where the token starts and ends.

# Major providers that detect-secrets lacks. Each starts with a literal, which makes the search fast.
_MORE_RULES = {
    "anthropic-api-key": re.compile(r"sk-ant-[a-z]{3,8}\d\d-[\w-]{32}"),
    "azure-storage-key": re.compile(r"AccountKey=([A-Za-z0-9+/]{86}==)"),
    "github-token": re.compile(r"github_pat_[A-Za-z0-9]{22}_\w{30}"),
    "gitlab-token": re.compile(r"gl(?:pat|dt|rt|ptt|cbt|oas|agent)-(?=[\w-]{0,19}[A-Z\d])[\w-]{20}"),
    "google-api-key": re.compile(r"AIza[\w-]{35}"),
    "google-oauth-secret": re.compile(r"GOCSPX-[\w-]{28}"),
    "google-access-token": re.compile(r"ya29\.[\w.-]{30}"),
    "hugging-face-token": re.compile(r"hf_[A-Za-z]{34}\b"),
    "openai-api-key": re.compile(r"sk-(?:(?:proj|svcacct|admin)-[\w-]{40}|[A-Za-z0-9]{32})"),
    "openrouter-api-key": re.compile(r"sk-or-v1-[0-9a-f]{64}"),
    "pypi-token": re.compile(r"pypi-AgE[\w-]{50}"),
    "slack-app-token": re.compile(r"xapp-\d-[A-Z0-9]{9,13}-\d{10,14}-\w{32}"),
    "stripe-test-key": re.compile(r"sk_test_[A-Za-z0-9]{24}"),
    "stripe-webhook-secret": re.compile(r"whsec_[A-Za-z0-9]{32}"),
}
# Every match of detect-secrets' patterns contains one of these, which a test checks. For other texts, that library need
# not be imported.
_LIBRARY_HINT = re.compile(
    r"""AKC\w{10} | (?:A3T|ABIA|ACCA|AKIA|ASIA)[A-Z0-9]{16} | eyJ[\w=-]+\. | SG\.[\w-]{22} | SK[a-z0-9]{32}
      | gh[pousr]_\w{36} | -us\d | sq0csp- | k_live_ | npm_[\w-]{36} | NPM[ _-]?TOKEN | _authToken
      | \.(?<=[\w-]{24}\.)[\w-]{6}\.[\w-]{27} | (?i: aws.{0,48}[a-z0-9/+]{40} | xox\w- | hooks\.slack )""",
    re.VERBOSE,
)
_SHORTEST_WORD, _LONGEST_WORD = 20, 1000
# 32 digits followed by `-us` are a Mailchimp key.
_CHECKSUM = re.compile(r"\b(?:[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{32}(?!-us)|[0-9a-f]{1,16})\b")
_UNLIKE_A_NAME = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{2}))")
_CAPITALS = re.compile(r"[A-Z0-9]{20}")
_REST_OF_TOKEN = re.compile(r"(?>[\w-]++|\.(?=[\w-]))*+", re.ASCII)
_BEFORE_TOKEN, _AFTER_TOKEN = ' \t\r\n"=:', ' \t\r\n".'
_STEP, _MARGIN = 1000, 300


def provider_tokens(text: str) -> Iterator[Match]:
    """Many patterns match only the shortest form of a token, so each match is extended to the end of its word."""
    matches = [_token(rule, match) for rule, pattern in _MORE_RULES.items() for match in pattern.finditer(text)]
    for start, end in _parts_with_random_words(text):
        for rule, pattern in _library_rules() if _LIBRARY_HINT.search(text, start, end) else ():
            matches += (_token(rule, match) for match in pattern.finditer(text, start, end))
    covered = 0
    for rule, start, end in sorted(matches, key=lambda match: match[1]):
        if end > covered:
            rest = _REST_OF_TOKEN.match(text, end)
            covered = rest.end() if rest else end
            yield rule, start, covered


def looks_random(word: str) -> bool:
    """Letters, digits and capitals alternate more often than in a name."""
    return len(_UNLIKE_A_NAME.findall(word)) >= 2


def outline_of(text: str, signs: str) -> bytes:
    """`w` for each ASCII letter, digit and one of `signs`, and a space for the rest.

    Finding a long word in this is many times as fast as a pattern.
    """
    return text.encode("ascii", "replace").translate(_outline_table(signs))


@cache
def _outline_table(signs: str) -> bytes:
    return bytes(ord("w" if chr(byte) in string.ascii_letters + string.digits + signs else " ") for byte in range(256))


def _parts_with_random_words(text: str) -> Iterator[tuple[int, int]]:
    """The spans around random-looking words; most texts have none. They are short, as some patterns are quadratic."""
    outline, offset = outline_of(text, "+/_-"), 0
    may_be_token = cache(_may_be_token)  # Code repeats its long names.
    while (start := outline.find(b"w" * _SHORTEST_WORD, offset)) >= 0:
        offset = start + len(outline[start : start + _LONGEST_WORD].partition(b" ")[0])
        if may_be_token(text[start:offset]):
            offset = start + _STEP
            yield max(start - _MARGIN, 0), offset + _MARGIN


def _may_be_token(word: str) -> bool:
    return bool(looks_random(rest := _CHECKSUM.sub("", word)) or _CAPITALS.search(rest))


def _token(rule: str, match: re.Match[str]) -> Match:
    """A pattern's group holds the token, or only its prefix, or is absent."""
    group = match.lastindex if match.lastindex and len(match[match.lastindex]) > 20 else 0
    token = match[group].lstrip(_BEFORE_TOKEN)
    start = match.end(group) - len(token)
    return rule, start, start + len(token.rstrip(_AFTER_TOKEN))


@cache
def _library_rules() -> list[tuple[str, re.Pattern[str]]]:
    """The patterns of detect-secrets, without those that match any checksum or any value after a keyword."""
    from detect_secrets.plugins import (  # It imports `requests`, which is slow.
        artifactory,
        aws,
        discord,
        github_token,
        jwt,
        mailchimp,
        npm,
        sendgrid,
        slack,
        square_oauth,
        stripe,
        twilio,
    )

    patterns = {
        "artifactory-token": artifactory.ArtifactoryDetector.denylist[:1],
        "aws-access-token": aws.AWSKeyDetector.denylist[:1],
        "aws-secret-key": aws.AWSKeyDetector.denylist[1:],
        "discord-token": discord.DiscordBotTokenDetector.denylist,
        "github-token": github_token.GitHubTokenDetector.denylist,
        "jwt": jwt.JwtTokenDetector.denylist,
        "mailchimp-api-key": mailchimp.MailchimpDetector.denylist,
        "npm-token": npm.NpmDetector.denylist,
        "sendgrid-api-key": sendgrid.SendGridDetector.denylist,
        "slack-token": slack.SlackDetector.denylist,
        "square-secret": square_oauth.SquareOAuthDetector.denylist,
        "stripe-key": stripe.StripeDetector.denylist,
        "twilio-api-key": twilio.TwilioKeyDetector.denylist[1:],
    }
    return [(rule, pattern) for rule, each in patterns.items() for pattern in each]
