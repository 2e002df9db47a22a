"""Bedrock, Vertex AI and Google's token service on loopback. What they admit goes on to a fake model server."""

import hashlib
import hmac
import json
import os
import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from nitless.llm import cloud
from tests.fakes.http_server import LoopbackServer
from tests.fakes.model_apis import Refusal
from tests.programs import PLAIN_HTTP

AWS_SECRET, AWS_SESSION, BEDROCK_KEY = "dummy-aws-secret", "dummy-aws-session", "dummy-bedrock-key"
BEDROCK = {"NITLESS_CLOUD": "bedrock", "NITLESS_MODEL": "eu.anthropic.claude-sonnet-5-6"}
VERTEX = {"NITLESS_CLOUD": "vertex", "NITLESS_MODEL": "claude-sonnet-5-6"}
_SIGNATURE = re.compile(r"AWS4-HMAC-SHA256 Credential=DUMMYID/(\S+), SignedHeaders=(\S+), Signature=(\w+)")
_VERTEX = re.compile(
    r"/v1/projects/acme/locations/europe-west1/"
    r"(?:publishers/anthropic/models/([\w@-]+):(streamRawPredict|rawPredict)|endpoints/openapi/chat/completions)"
)


class FakeClouds(LoopbackServer):
    """Serves while inside `with`."""

    def __init__(self, model, folder):
        super().__init__(_Handler)
        self.model, self.folder, self.url = model, folder, f"http://127.0.0.1:{self.server_port}"
        self.tokens, self.token_seconds = [], 3600
        self._key = rsa.generate_private_key(65537, 2048)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def env(self):
        """Dummy credentials for both clouds. The libraries look at no other file, and ask no metadata server."""
        pem = self._key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        account = {"type": "service_account", "project_id": "acme", "client_email": "bot@example.invalid"}
        account |= {"private_key": pem.decode(), "token_uri": f"{self.url}/token"}
        (file := self.folder / "account.json").write_text(json.dumps(account))
        return {
            "NITLESS_BASE_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REGION": "eu-west-1",
            "AWS_ACCESS_KEY_ID": "DUMMYID",
            "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
            "AWS_SESSION_TOKEN": AWS_SESSION,
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), f"{self.folder}/none"),
            "NO_GCE_CHECK": "true",
            "GOOGLE_APPLICATION_CREDENTIALS": str(file),
            "GOOGLE_CLOUD_LOCATION": "europe-west1",
        }

    def answer(self, path, headers, content):
        if path == "/token":
            assertion = parse_qs(content.decode())["assertion"][0]
            claims = jwt.decode(assertion, self._key.public_key(), ["RS256"], options={"verify_aud": False})
            assert claims["scope"].endswith("/cloud-platform")
            self.tokens.append(f"dummy-google-token-{len(self.tokens)}")
            return httpx2.Response(200, json={"access_token": self.tokens[-1], "expires_in": self.token_seconds})
        admit = self._vertex if path.startswith("/v1/") else _bedrock
        route, body = admit(path, headers, content)
        own = {"x-api-key": self.model.key, "authorization": f"Bearer {self.model.key}"}
        own["anthropic-version"] = headers.get("anthropic-version", "")
        return httpx2.post(self.model.url + route, json=body, headers=own, timeout=60, **PLAIN_HTTP)

    def _vertex(self, path, headers, content):
        if headers.get("authorization", "").removeprefix("Bearer ") not in self.tokens:
            raise Refusal("Request had invalid authentication credentials.", 401)
        if not (found := _VERTEX.fullmatch(path)):
            raise Refusal("Not found", 404)
        body = json.loads(content)
        if not found[1]:
            if not body["model"].startswith("google/"):
                raise Refusal("Malformed publisher model")
            return "/chat/completions", body
        is_streamed = found[2] == "streamRawPredict"
        if body.pop("anthropic_version", "") != "vertex-2023-10-16" or "model" in body:
            raise Refusal("anthropic_version is required, and model is not permitted")
        return "/messages", body | {"model": found[1], "stream": is_streamed}


def _bedrock(path, headers, content):
    if headers.get("x-api-key") != BEDROCK_KEY:
        _check_signature(path, headers, content)
    routes = {"/anthropic/v1/messages": "/messages", "/openai/v1/chat/completions": "/chat/completions"}
    return routes[path], json.loads(content)


def _check_signature(path, headers, content):
    """Signature Version 4, worked out without botocore. Like AWS, a refusal quotes the signed headers."""
    if not (found := _SIGNATURE.fullmatch(headers.get("authorization", ""))):
        raise Refusal("Missing Authentication Token", 403)
    names, time = found[2], headers["x-amz-date"]
    listed = "".join(f"{name}:{headers[name]}\n" for name in names.split(";"))
    request = "\n".join(["POST", path, "", listed, names, hashlib.sha256(content).hexdigest()])
    scope = [time[:8], "eu-west-1", "bedrock", "aws4_request"]
    text = "\n".join(["AWS4-HMAC-SHA256", time, "/".join(scope), hashlib.sha256(request.encode()).hexdigest()])
    digest = f"AWS4{AWS_SECRET}".encode()
    for part in (*scope, text):
        digest = hmac.digest(digest, part.encode(), "sha256")
    if digest.hex() != found[3]:
        raise Refusal(f"The request signature we calculated does not match. {listed}", 403)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            reply = self.server.answer(self.path, httpx2.Headers(self.headers.items()), content)
        except Refusal as refusal:
            reply = httpx2.Response(refusal.status, json={"message": str(refusal)})
        self.send_response(reply.status_code)
        self.send_header("Content-Type", reply.headers["content-type"])
        self.send_header("Content-Length", str(len(reply.content)))
        self.end_headers()
        self.wfile.write(reply.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def clouds(model, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "CLOUD_ML_"))]:
        monkeypatch.delenv(name)
    with FakeClouds(model, tmp_path) as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        yield server
    cloud.aws_auth.cache_clear()
    cloud.google_auth.cache_clear()
