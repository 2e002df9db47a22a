"""Report committed secrets. Anything that may be a secret is masked, but a finding needs more evidence."""

import base64
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice

from msgspec import Struct

from nitless.analysis.paths import is_prose, is_sample, is_test, vendor_folder
from nitless.core.change import Change, FileDiff, Hunk, Line
from nitless.core.finding import CodeLocation, Finding
from nitless.core.ignore import withheld
from nitless.core.secrets import MASK, is_secret_file, redact
from nitless.core.secrets.files import is_key_file, settings_on
from nitless.core.secrets.scanner import PRIVATE_KEY, Secret, is_generic, scan
from nitless.core.text import clip, count, decode
from nitless.git.repo import Repo

_MAX_IN_A_FILE, _MAX_SITES = 20, 50
_NEAR_LINES = 50
_MAX_SEARCHES = 10
_EXAMPLE_PATH = re.compile(
    r"(?:^|[/._-])(?:examples?|samples?|demos?|docs?|playground|e2e|mocks?|templates?|tests?|\w+test)(?:[/._-]|$)", re.I
)
_PLACEHOLDER = re.compile(
    r"""example | sample | dummy | fake | placeholder | change.?(?:me|it|this) | replace | your[_ -] | redacted
      | insecure | (?<![^\W_])(?:test|todo|foo|my|dev|local)(?![a-z]) | x{4} | \*{3} | \.{3} | 0{8}
      | 1234567 | abcdefg | ^<.*>$ | \$[{(] | \{\{ | ^ENC[\[(] | ^(?:encrypted|op|vault|arn): | ^!""",
    re.VERBOSE | re.IGNORECASE,
)
_USUAL_DEFAULT = re.compile(r"true|false|null|none|\d{1,6}|(?:pass(?:word)?|secret|postgres|root|admin|guest)", re.I)
_SECRET_NAME = re.compile(r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|key(?:_?base)?|credentials?|auth|salt)$", re.I)
_PUBLIC_NAME = re.compile(r"public|publishable|site_?key|cache_?key", re.IGNORECASE)
# Too many things are called a key or a token, so in code only these names make a random string a secret.
_NAMED_IN_CODE = re.compile(
    r"""(?:pass(?:word|wd)?|secret|(?:api|access|auth|secret|private|signing)[_-]?(?:key|token))["']?
        \s*(?::\s*\w+\s*)?(?:=>?|:=?)\s*(?:\\?["'])?\Z""",  # In a notebook, the quote is escaped.
    re.VERBOSE | re.IGNORECASE,
)
_LOCAL_HOST = re.compile(
    r"@(?:localhost|127\.|[\w-]+(?:[:/\"'\s]|$)|[\w.-]*(?:example|\.test\b|\.invalid\b|\.local\b))"
)
_LOGIN_IN_A_URL = re.compile(r"://[^\s:/@]*:([^\s/@]+)@")
_PUBLIC_PEM = re.compile(r"-----BEGIN (?![A-Z0-9 ]*PRIVATE)|^(?:ssh|ecdsa)-", re.MULTILINE)
_BINARY_PRIVATE_KEY = re.compile(
    rb"""\A\x30 (?: \x82.. | \x81?. ) \x02\x01[\x00\x01] [\x02\x04\x30]  # A bare key, in DER.
       | \x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01[\x01\x02]  # The type of a key's entry in PKCS 12.
       | \x2b\x06\x01\x04\x01\x2a\x02[\x11\x13]\x01  # The same in Java's own formats.""",
    re.VERBOSE | re.DOTALL,
)
_ANDROID_DEBUG_KEY = "debug.keystore"  # Projects share it on purpose, and it cannot sign a release.
_SCENARIO = "Anyone who can read the repository or a clone of it can use this, even after a later commit removes it."
_FIX = "Revoke it and issue a new one. Remove it from the branch's commits, and load it from the environment."


class _Hit(Struct, frozen=True):
    """A secret on the lines `line` to `last`. `rule` is empty if the evidence is the file's name."""

    rule: str
    line: int
    last: int
    value: str = ""


def committed_secrets(repo: Repo, change: Change, ignore: Sequence[str] = ()) -> Iterator[Finding]:
    """Secrets on added lines, but not one that was only moved, or a guessed one that the base commit has already."""
    deleted = "\n".join(line.text for file in change.files for line in file.changed_lines() if line.old)
    found = {
        file.path: [hit for hunk in file.hunks for hit in _hits(file.path, hunk, deleted)] for file in change.files
    }
    guesses = {hit.value for hits in found.values() for hit in hits if is_generic(hit.rule)}
    copied = {value for value in sorted(guesses)[:_MAX_SEARCHES] if _is_in(repo, change.revisions.base, value, ignore)}
    for file in change.files:
        hits = [hit for hit in found[file.path] if hit.value not in copied]
        if hits and is_secret_file(file.path):
            yield _finding(file, "A file of secrets is committed", sorted(hits, key=lambda hit: hit.line))
            continue
        by_line = defaultdict(list)
        for hit in hits:
            by_line[hit.line].append(hit)
        for on_line in islice(by_line.values(), _MAX_IN_A_FILE):
            rule = min((hit.rule for hit in on_line), key=is_generic)
            yield _finding(file, _title(rule), on_line)
    for path in _binary_private_keys(repo, change):
        yield Finding(
            file=path,
            line=1,
            end_line=1,
            title=_title(PRIVATE_KEY),
            category="security",
            severity="high",  # A password may protect it.
            confidence="high",
            failure_scenario=_SCENARIO,
            quote=MASK,
            suggestion=_FIX,
            source="secret",
        )


def _binary_private_keys(repo: Repo, change: Change) -> list[str]:
    """The changed binary key files that hold a private key, and not only certificates. A moved one does not count."""
    named = (file.path for file in change.left_out if file.reason == "binary" and is_key_file(file.path))
    paths = [path for path in named if not (_is_example(path) or path.endswith(_ANDROID_DEBUG_KEY))]
    entries = repo.entries(change.revisions.head, paths).values()
    keys = [each for each in entries if _BINARY_PRIVATE_KEY.search(repo.blobs([each.blob]).get(each.blob, b""))]
    in_base = {entry.blob for entry in repo.entries(change.revisions.base).values()} if keys else set()
    return [entry.path for entry in keys if entry.blob not in in_base]


def _is_example(path: str) -> bool:
    return bool(is_test(path) or is_sample(path) or vendor_folder(path) or _EXAMPLE_PATH.search(path))


def _is_in(repo: Repo, commit: str, value: str, ignore: Sequence[str]) -> bool:
    """Whether the commit has the value. Ignored and secret files do not count: a copy out of one is a new leak."""
    pattern = value.encode(errors="replace")  # On standard input, since other users can read a command line.
    names = decode(repo.attempt("grep", "-lzIF", "-f", "-", commit, stdin=pattern).stdout).split("\0")[:-1]
    return not all(map(withheld(ignore), (name.partition(":")[2] for name in names)))


def _hits(path: str, hunk: Hunk, deleted: str) -> Iterator[_Hit]:
    lines = [line for line in hunk.lines if line.new]
    if not any(line.sign == "+" for line in lines):
        return
    is_example = _is_example(path)
    yield from _by_content(lines, deleted, is_example=is_example, is_text=is_prose(path) and "." in path)
    if is_secret_file(path) and not is_example:
        yield from _by_name(path, lines, deleted)


def _by_content(lines: Sequence[Line], deleted: str, *, is_example: bool, is_text: bool) -> Iterator[_Hit]:
    text = "\n".join(line.text for line in lines)
    starts = list(accumulate(len(line.text) + 1 for line in lines))
    secrets = scan(text)
    for secret in secrets:
        index, value = bisect_right(starts, secret.start), text[secret.start : secret.end]
        if lines[index].sign != "+" or _PLACEHOLDER.search(value[:200]) or value in deleted:
            continue
        first = last = index
        if secret.rule == PRIVATE_KEY:
            if is_example or not secret.is_sure:  # Tests and examples make keys of their own.
                continue
            first = bisect_right(starts, text.rfind("-----BEGIN", 0, secret.start))
            last = max(bisect_right(starts, text.find("-----END", secret.end)), index)
        elif is_generic(secret.rule) or secret.rule.startswith("jwt"):
            if is_example or is_text or not _is_likely(secret, text):
                continue
        elif not secret.is_sure or (is_example and secret.rule == "aws-access-token" and len(secrets) == 1):
            continue
        yield _Hit(secret.rule, lines[first].new or 0, lines[last].new or 0, value)


def _is_likely(secret: Secret, text: str) -> bool:
    """Whether a value with no provider's prefix is likely to be a real secret."""
    value = text[secret.start : secret.end]
    if secret.rule == "generic-credential-uri":
        return not (_LOCAL_HOST.match(text, secret.end) or _USUAL_DEFAULT.fullmatch(value))
    is_random = len(value) >= 12 and len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value)) >= 2
    is_named = _NAMED_IN_CODE.search(text, max(secret.start - 60, 0), secret.start)
    return (
        is_random
        and not _spells_a_placeholder(value)
        and bool(is_named or secret.rule in ("jwt", "generic-authorization"))
    )


def _spells_a_placeholder(value: str) -> bool:
    """Whether the value is base64 for a placeholder such as `my-client-secret`, as sample configurations often have."""
    try:
        words = base64.b64decode(value[:200].rstrip("=") + "==", b"-_").decode().strip()
    except ValueError:
        return False
    return bool(re.fullmatch(r"[\w .-]+", words) and (_PLACEHOLDER.search(words) or _SECRET_NAME.search(words)))


def _by_name(path: str, lines: Sequence[Line], deleted: str) -> Iterator[_Hit]:
    added = [line for line in lines if line.sign == "+" and line.text.strip() and not line.text.startswith("#")]
    if is_key_file(path):
        text = "\n".join(line.text for line in added)
        # A `.pem` or `.key` file is as often a certificate or a public key, so its content decides.
        is_private = not re.search(r"\.(?:pem|key)$", path, re.I) or re.fullmatch(r"[0-9a-f]{32,}\s*", text)
        if added and is_private and not _PUBLIC_PEM.search(text) and text not in deleted:
            yield _Hit("", added[0].new or 0, added[0].new or 0)
        return
    for line in added:
        if line.text not in deleted and any(_is_secret_setting(*pair) for pair in settings_on(line.text)):
            yield _Hit("", line.new or 0, line.new or 0)


def _is_secret_setting(key: str, value: str) -> bool:
    if login := _LOGIN_IN_A_URL.search(value):
        key, value = "password", login[1]
    is_stand_in = len(value) < 4 or _PLACEHOLDER.search(value[:200]) or _USUAL_DEFAULT.fullmatch(value)
    return bool(_SECRET_NAME.search(key) and not _PUBLIC_NAME.search(key) and not is_stand_in)


def _title(rule: str) -> str:
    if rule == PRIVATE_KEY:
        return "A private key is committed"
    return "A secret is committed" if is_generic(rule) else f"A secret is committed (`{rule}`)"


def _finding(file: FileDiff, title: str, hits: Sequence[_Hit]) -> Finding:
    first = hits[0]
    others = list(dict.fromkeys(CodeLocation(file.path, hit.line) for hit in hits if hit.line > first.last))
    # Mask it with the lines around it, since it may be recognised as a secret only in that context.
    hunk = next(hunk for hunk in file.hunks if any(line.new == first.line for line in hunk.lines))
    near = [line for line in hunk.lines if line.new and abs(line.new - first.line) <= _NEAR_LINES]
    name = file.old_path if is_secret_file(file.old_path) else file.path
    safe = redact("\n".join(line.text for line in near), name).split("\n")
    return Finding(
        file=file.path,
        line=first.line,
        end_line=first.last,
        title=title,
        category="security",
        severity="critical" if any(hit.rule and not is_generic(hit.rule) for hit in hits) else "high",
        confidence="high",
        failure_scenario=_SCENARIO + (f" The same goes for {count(len(others), 'more place')}." if others else ""),
        quote=clip(safe[first.line - (near[0].new or 0)].strip(), 300),
        suggestion=_FIX,
        source="secret",
        sites=tuple(others[:_MAX_SITES]),
    )
