"""The deployment's key for signing commits: Ed25519, in OpenSSH's formats."""

import base64
import hashlib
import textwrap

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from nitless.core.errors import UsageError

_MAGIC = b"SSHSIG"
_HASH = b"sha512"


class SigningKey:
    """An Ed25519 private key that signs commits as `ssh-keygen` does."""

    def __init__(self, private_text: str) -> None:
        try:
            key = serialization.load_ssh_private_key(private_text.replace("\r\n", "\n").encode(), password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise UsageError(
                "That is no signing key. Give an Ed25519 private key in OpenSSH format, with no passphrase."
            )
        self._key = key
        self.public = (
            key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()
        )

    @property
    def fingerprint(self) -> str:
        return f"SHA256:{base64.b64encode(hashlib.sha256(self._blob).digest()).decode().rstrip('=')}"

    def sign(self, message: bytes, namespace: str = "git") -> str:
        """What `ssh-keygen -Y sign` gives. The same message always gets the same signature."""
        purpose = _strings(namespace.encode(), b"", _HASH)
        signature = self._key.sign(_MAGIC + purpose + _strings(hashlib.sha512(message).digest()))
        blob = _MAGIC + (1).to_bytes(4) + _strings(self._blob) + purpose + _strings(_strings(b"ssh-ed25519", signature))
        lines = textwrap.wrap(base64.b64encode(blob).decode(), 70)
        return "\n".join(["-----BEGIN SSH SIGNATURE-----", *lines, "-----END SSH SIGNATURE-----"])

    @property
    def _blob(self) -> bytes:
        return base64.b64decode(self.public.split()[1])


def new_private_text() -> str:
    plain = serialization.NoEncryption()
    key = Ed25519PrivateKey.generate()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, plain).decode()


def _strings(*values: bytes) -> bytes:
    return b"".join(len(value).to_bytes(4) + value for value in values)
