"""Files whose name says that they hold secrets. Their keys may be read, but not their values."""

import re

from nitless.core.secrets.known import MASK
from nitless.core.secrets.manifests import public_lines
from nitless.core.secrets.shell import SUBSTITUTION, commands_only, is_usual_command

_KEY_FILE = re.compile(
    r"""(?:^|/)(?:
        [^/]*\.(?:pem|key|p8|p12|pfx|jks|keystore|ppk|kdbx) | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?
      | \.netrc | \.pgpass | \.htpasswd | \.git-credentials
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
_SETTINGS_FILE = re.compile(
    r"""(?:^|/)(?:
        \.env(?:\.[^/]*)? | [^/]+\.env | \.envrc | \.pypirc | \.aws/credentials
      | [^/]*\.(?:tfvars|tfvars\.json|tfstate|tfstate\.backup)
      | (?:[^/]*[._-])?(?:secrets?|credentials)(?:\.[^/]*)?\.(?:ya?ml|json|toml|ini|cfg|conf|properties)
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
# Code and templates, whatever else their name says: `src/.env.ts`, `.env.example`, a workflow named `secrets.yml`.
_NOT_SETTINGS = re.compile(
    r"""\.(?:[cm]?[jt]sx?|py|rb|php|go|rs|java|kts?|cs|swift|dart|exs?|lua|pl|c|cc|cpp|h|(?:ba|z)?sh|ps1|bat|cmd|md)$
      | \.(?:sql|vue|svelte|scala|groovy|gradle|clj|erl|hs|hpp|fish|psm1|html)$
      | [./_-](?:example|sample|template|dist|schema)(?:\.\w+)?$
      | (?:^|/)(?:\.(?:github|gitea|forgejo|gitlab)|templates|tasks)/(?:[^/]+/)*[^/]*\.ya?ml$""",
    re.VERBOSE | re.IGNORECASE,
)
_ENV_FILE = re.compile(r"(?:^|/)\.env\.[^/]*$|\.env(?:rc)?$", re.IGNORECASE)
_SETTING = re.compile(
    r"""[\s\ufeff#;{\[-]*(?:export\s+)?(?P<quote>["']?)(?P<key>[^\W\d][\w.-]{0,79})(?P=quote)
        [ \t]*(?:=(?!=)|:(?=[\s"'{\[]|$)|(?<=["']):)[ \t]*""",
    re.VERBOSE,
)
_JSON_PAIR = re.compile(r'"([\w.-]{1,80})"\s*:\s*("(?:[^"\\]|\\.)*"|[\w.+-]+)')
_JSON_VALUE = re.compile(r'("(?:[^"\\]|\\.)*"\s*:)|\[secret\]|"(?:[^"\\]|\\.)*"?|[^\s\ufeff{}\[\],:"]+')
_BASE64_END = re.compile(r"\s*(?=\w*[a-z])(?=\w*[A-Z])[A-Za-z0-9]+=\s*")
_NO_VALUE = re.compile(
    r"""[\s\ufeff#{}\[\],"'|>-]* | \[[\w .-]+\] | -----[A-Z0-9 ]+-----
      | ["']?(?:\$\{\w+\} | \$[A-Z_]+ | \$?\{\{[\w .|-]+\}\} | <%=\s*ENV\[["']\w+["']\]\s*%>)["']?,?""",
    re.VERBOSE,
)


def is_secret_file(path: str) -> bool:
    return is_key_file(path) or bool(_SETTINGS_FILE.search(path) and not _NOT_SETTINGS.search(path))


def is_key_file(path: str) -> bool:
    """A file that is a credential as a whole, and has no names worth keeping."""
    return bool(_KEY_FILE.search(path))


def settings_on(line: str) -> list[tuple[str, str]]:
    """The keys and values on one line of a settings file."""
    pairs = _JSON_PAIR.findall(line)
    if not pairs and (setting := _SETTING.match(line)):
        pairs = [(setting["key"], line[setting.end() :].partition(" #")[0])]
    pairs = [(key, value) for key, value in pairs if not SUBSTITUTION.fullmatch(value.strip().strip('"'))]
    return [(key, value.strip().strip("\"'")) for key, value in pairs if not _NO_VALUE.fullmatch(value.strip())]


def without_values(text: str, path: str) -> str:
    public = public_lines(text) if path.lower().endswith((".yml", ".yaml")) else set()
    lines = enumerate(text.split("\n"))
    return "\n".join(line if index in public else _line_without_values(line, path) for index, line in lines)


def is_env_file(path: str) -> bool:
    return bool(_ENV_FILE.search(path)) and not is_key_file(path)


def _line_without_values(line: str, path: str) -> str:
    """Each line is judged alone, so that a hunk or a search hit is as safe as the whole file."""
    if path.lower().endswith(".json"):
        return _JSON_VALUE.sub(lambda found: found[1] or MASK, line)
    setting = None if is_key_file(path) or _BASE64_END.fullmatch(line) else _SETTING.match(line)
    is_command = not setting or line.startswith(("$(", '"$('), setting.end())
    is_script, is_env = path.lower().endswith(".envrc"), is_env_file(path)
    if (is_command and is_script) or (is_env and not setting and is_usual_command(line)):  # Commands need a review.
        return line
    start = setting.end() if setting else len(line) - len(line.lstrip())
    value = line[start:].rstrip()
    if _NO_VALUE.fullmatch(value) and not (setting and value.startswith("[") and value.strip("[], ")):
        return line
    safe = commands_only(value, is_script=is_script) if is_env and line.endswith("=", 0, start) else MASK
    return line[:start] + safe + line[start + len(value) :]
