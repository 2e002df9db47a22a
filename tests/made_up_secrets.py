"""Secrets that are made at run time, so that the repository holds none."""

import base64
import random
import string


def letters(length, seed=0, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))


def github_token(seed=0):
    return "ghp" + "_" + letters(36, seed)


def stripe_key():
    return "sk" + "_live_" + letters(24)


def aws_key_id():
    return "AK" + "IA" + letters(16, alphabet=string.ascii_uppercase + "234567")


def key_lines():
    body = base64.b64encode(random.Random(0).randbytes(400)).decode()
    return [body[start : start + 70] for start in range(0, len(body), 70)]


def private_key():
    kind = "OPENSSH PRIVATE KEY"
    return "\n".join([f"-----BEGIN {kind}-----", *key_lines(), f"-----END {kind}-----", ""])
