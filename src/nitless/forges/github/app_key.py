"""A GitHub App's own credentials: a JSON web token, signed with its private key."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from nitless.core.errors import UsageError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

APP_ID = "GITHUB_APP_ID"
KEY_PATH = "GITHUB_APP_PRIVATE_KEY_PATH"
KEY_TEXT = "GITHUB_APP_PRIVATE_KEY"
INSTALLATION_ID = "GITHUB_APP_INSTALLATION_ID"


class AppKey:
    """Credentials from an App's private key. The file is read for each signature, so a new key needs no restart."""

    hint = f"check {APP_ID}, that the private key is a current one of that App, and this machine's clock"

    def __init__(self, env: Mapping[str, str], now: Callable[[], float]) -> None:
        self._id, self._now = env[APP_ID].strip(), now
        self._path, self._text = env.get(KEY_PATH, "").strip(), env.get(KEY_TEXT, "")

    async def token(self) -> str:
        try:
            import jwt
        except ImportError as error:
            raise UsageError("Acting as a GitHub App needs more packages: pip install '.[server]'.") from error
        now = int(self._now())
        # `iat` and `exp` each allow a minute for a clock that differs from GitHub's.
        return jwt.encode({"iat": now - 60, "exp": now + 540, "iss": self._id}, self._key(), "RS256")

    def renew(self, refused: str) -> bool:
        return False

    def _key(self) -> "RSAPrivateKey":
        source = KEY_PATH if self._path else KEY_TEXT
        try:
            # A variable often holds its line ends as the two characters `\n`.
            pem = Path(self._path).expanduser().read_bytes() if self._path else self._text.replace("\\n", "\n").encode()
        except OSError as error:
            raise UsageError(f"Cannot read the file that {source} names ({error.strerror}). Check the path.") from None
        if (key := _parse(pem)) is None:
            raise UsageError(f"{source} does not give an RSA private key. Use the .pem file from the App's settings.")
        return key


@functools.lru_cache(maxsize=8)
def _parse(pem: bytes) -> "RSAPrivateKey | None":
    """Cached, since checking a key takes far longer than signing with it."""
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        key = load_pem_private_key(pem, password=None)
    except (ValueError, TypeError):
        return None
    return key if isinstance(key, RSAPrivateKey) else None
