"""Files that no model may see: not in the diff, the context or a look-up."""

import functools
import re
import warnings
from collections.abc import Callable, Collection, Sequence

from nitless.core.errors import UsageError
from nitless.core.text import clip

MAX_STARS = 5  # Per pattern. Matching a name can take its length to the power of the number of stars.
_MAX_PATTERN_CHARS = 4096  # No path is longer, and compiling a pattern with brackets takes quadratic time.
_POSIX_CLASSES = {
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:blank:]": " \t",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:space:]": " \t\r\n",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9A-Fa-f",
}
_STARS = re.compile(r"(?P<escaped>\\.)|(?P<folders>(?:^|(?<=/)|(?<=^!))\*{2,}+(?=/|\s*$))|\*+")
# Every path of a repository is tested, so for speed this matches only the file's name. The few rules that need a folder
# are separate.
_SECRET_NAME = re.compile(
    r"""(?:
        \.env(?:\.(?!(?:.*\.)?(?:example|sample|template|dist)$).*)? | .+\.env | \.envrc
      | .*\.(?:pem|key|p8|p12|pfx|jks|keystore|ppk|kdbx|tfvars|tfvars\.json|tfstate|tfstate\.backup)
      | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?
      | \.netrc | \.pgpass | \.pypirc | \.htpasswd | \.git-credentials
    )$""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_SECRET_PATH = re.compile(r"/\.aws/credentials$", re.IGNORECASE)
# Files with these names often hold secrets, and often do not. Source code and prose are not among them.
_DATA = r"(?:\.(?:json|ya?ml|toml|ini|cfg|conf|config|properties|xml|plist|txt|csv|enc|bak))"
_LIKELY_SECRET_NAME = re.compile(
    rf"""(?=
        (?: (?:.*[._-])?
            (?:secrets?|credentials?|creds|passwords?|passwd|vault|(?:api|access|private)[_-]?keys?|service[_-]?account)
            (?:(?:[._-].*)?{_DATA})?
          | [^.]+[_-](?:key|rsa|ed25519) | \.?token (?:\.json|\.txt)? | .*kubeconfig[^.]*{_DATA}?
          | \.npmrc | \.dockercfg | \.s3cfg | \.boto | \.my\.cnf | wp-config\.php )$
    )(?!.*\b(?:example|sample|template|dist|schema)\b)""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_LIKELY_SECRET_PATH = re.compile(
    rf"""/(?: \.?(?:secrets?|credentials)/(?:.*/)?\.?[^/.]+(?:[^/]*{_DATA})?
            | \.kube/config | \.docker/config\.json | (?<=^/)auth\.json )$""",
    re.VERBOSE | re.IGNORECASE,
)

# Most files end in one of these. Unless its name starts with a dot, such a file matches none of the patterns above.
_CODE_SUFFIXES = (
    *(".c", ".cc", ".cpp", ".cs", ".go", ".h", ".java", ".js"),
    *(".kt", ".md", ".py", ".rb", ".rs", ".ts", ".tsx"),
)

# pathspec hands brackets to `re`, which warns of a pattern such as `app/[[...slug]]` and then reads it as git does.
warnings.filterwarnings("ignore", "Possible (nested )?set", FutureWarning, "pathspec")


def matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """Match paths by `.gitignore` patterns. The last one that matches decides."""
    return _compiled(tuple(globs)) if globs else lambda _: False


def is_within(path: str, paths: Collection[str]) -> bool:
    """Whether a file is one of `paths`, or below one. Empty `paths` means the whole repository."""
    return not paths or any(path == each or path.startswith(f"{each}/") for each in paths)


@functools.lru_cache(maxsize=64)
def _compiled(globs: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import PathSpec  # Slow to import, and most reviews have no globs.

    try:
        # By default pathspec uses Hyperscan, whose matcher fails or gives wrong answers when threads share it.
        return PathSpec.from_lines("gitignore", map(_simplified, globs), backend="simple").match_file
    except (ValueError, re.error) as error:
        raise UsageError(f"{error}. Write patterns as in .gitignore.") from error


def _simplified(glob: str) -> str:
    """The same pattern for pathspec, which knows no `[[:space:]]` and backtracks over each star of a run."""
    if len(glob) > _MAX_PATTERN_CHARS:
        raise UsageError(f"{clip(glob, 60)!r} is over {_MAX_PATTERN_CHARS:,} characters long. Use a simpler pattern.")
    plain = _STARS.sub(lambda found: found["escaped"] or ("**" if found["folders"] else "*"), glob)
    plain = re.sub(r"\[:[a-z]+:\](?=[^][]*+(?:\]|\[:))", lambda found: _POSIX_CLASSES.get(found[0], found[0]), plain)
    names = plain.split("/")
    if any(name.count("*") > MAX_STARS for name in names):
        raise UsageError(f"{clip(glob, 60)!r} has more than {MAX_STARS} stars in one name. Use a simpler pattern.")
    if names.count("**") > MAX_STARS:
        raise UsageError(f"{clip(glob, 60)!r} has `**` more than {MAX_STARS} times. Use a simpler pattern.")
    return plain


class IgnoreRules:
    """A test for paths that are left out of a review: those that `ignore` names, and secret files."""

    def __init__(self, globs: Sequence[str]) -> None:
        self._matches = matcher(globs)

    def __call__(self, path: str) -> bool:
        return self.reason(path) is not None

    def reason(self, path: str) -> str | None:
        if self._matches(path):
            return "ignored"
        return "secret file" if _is_named(path, _SECRET_NAME, _SECRET_PATH) else None


def withheld(globs: Sequence[str], changed: Collection[str] = ()) -> Callable[[str], bool]:
    """Match the files that are never context: ignored ones, and those with a secret's name outside the change."""
    is_ignored = matcher(globs)

    def is_withheld(path: str) -> bool:
        if path.endswith(_CODE_SUFFIXES) and "/." not in f"/{path}":
            return is_ignored(path)
        is_likely_secret = _is_named(path, _LIKELY_SECRET_NAME, _LIKELY_SECRET_PATH) and path not in changed
        return is_likely_secret or _is_named(path, _SECRET_NAME, _SECRET_PATH) or is_ignored(path)

    return is_withheld


def _is_named(path: str, by_name: re.Pattern[str], by_path: re.Pattern[str]) -> bool:
    return bool(by_name.match(path.rpartition("/")[2]) or by_path.search(f"/{path}"))
