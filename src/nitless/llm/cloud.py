"""Amazon Bedrock and Google Vertex AI. Their own libraries find and renew the credentials, and load on first use."""

import asyncio
import functools
import re
import threading
from collections.abc import AsyncGenerator, Mapping
from concurrent.futures import Future
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote

import httpx2
import msgspec

from nitless.core.errors import NitlessError, UsageError
from nitless.core.processes import kill_with_children, started_by_thread

CREDENTIALS_SECONDS = 60
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class CredentialsError(NitlessError):
    """A cloud's credentials were not found or not renewed, so the request was not sent.

    `detail` is the library's own text. It may quote a credential helper's output, so no sandbox sees it.
    """

    def __init__(self, message: str, detail: object = "") -> None:
        super().__init__(message)
        self.detail = str(detail)


class _BlockingAuth(httpx2.Auth):
    """Authorises requests in a thread, one at a time, since renewing a credential waits for the network.

    The libraries set no time limit on a credential helper. So the thread is one that the process need not wait for.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        result: Future[httpx2.Request] = Future()
        thread = threading.Thread(target=self._authorise, args=(request, result), daemon=True)
        thread.start()
        try:
            authorised = await asyncio.wait_for(asyncio.wrap_future(result), CREDENTIALS_SECONDS)
        except TimeoutError:
            hint = "check the credential helper and the network"
            raise CredentialsError(f"the cloud gave no credentials within {CREDENTIALS_SECONDS} s: {hint}") from None
        finally:
            if helpers := started_by_thread(thread.native_id):
                kill_with_children(helpers)
        yield authorised

    def _authorise(self, request: httpx2.Request, result: Future[httpx2.Request]) -> None:
        with self._lock:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(self._authorised(request))
                except Exception as error:  # noqa: BLE001
                    result.set_exception(error)

    def _authorised(self, request: httpx2.Request) -> httpx2.Request:
        raise NotImplementedError


class _AwsAuth(_BlockingAuth):
    def __init__(self, region: str) -> None:
        super().__init__()
        self._region = region
        self._credentials: Any = None

    def _authorised(self, request: httpx2.Request) -> httpx2.Request:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
        from botocore.session import Session

        try:
            self._credentials = self._credentials or Session().get_credentials()
            if not self._credentials:
                raise NoCredentialsError
            current = self._credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError, OSError, RuntimeError) as error:
            hint = "set AWS_PROFILE or AWS_ACCESS_KEY_ID, or run `aws sso login`"
            raise CredentialsError(f"AWS gave no credentials: {hint}", error) from None
        signed = AWSRequest(request.method, str(request.url), data=request.content)
        SigV4Auth(current, "bedrock", self._region).add_auth(signed)
        request.headers.update(dict(signed.headers.items()))
        return request


class _GoogleAuth(_BlockingAuth):
    """Adds Google's credentials, and points the request at Vertex's URL, whose project may come from them."""

    def __init__(self, project: str, location: str) -> None:
        super().__init__()
        self._project, self._location = project, location
        self._credentials: Any = None

    def _authorised(self, request: httpx2.Request) -> httpx2.Request:
        import google.auth
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

        headers = {name: value for name, value in request.headers.items() if name != "content-length"}
        try:
            if not self._credentials:
                self._credentials, own_project = google.auth.default(scopes=[_GOOGLE_SCOPE])
                self._project = self._project or own_project
            if not self._credentials.valid:
                self._credentials.refresh(Request())
            self._credentials.apply(headers)
        except (GoogleAuthError, OSError, ValueError) as error:
            hint = "set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`"
            raise CredentialsError(f"Google gave no credentials: {hint}", error) from None
        if not self._project:
            raise CredentialsError("Google's credentials name no project: set GOOGLE_CLOUD_PROJECT")
        url, body = self._for_vertex(request.url, msgspec.json.decode(request.content))
        content = msgspec.json.encode(body)
        return httpx2.Request("POST", url, headers=headers, content=content, extensions=request.extensions)

    def _for_vertex(self, url: httpx2.URL, body: dict[str, Any]) -> tuple[httpx2.URL, dict[str, Any]]:
        base, _, route = url.path.rpartition("/v1/")
        model = body.pop("model")
        if route == "messages":
            method = "streamRawPredict" if body.get("stream") else "rawPredict"
            route = f"publishers/anthropic/models/{quote(model, safe='@')}:{method}"
            body["anthropic_version"] = "vertex-2023-10-16"
        else:
            route = f"endpoints/openapi/{route}"
            body["model"] = model if "/" in model else f"google/{model}"
        return url.copy_with(path=f"{base}/v1/projects/{self._project}/locations/{self._location}/{route}"), body


def bedrock_region(env: Mapping[str, str]) -> str:
    if region := _place(env, "AWS_REGION", "AWS_DEFAULT_REGION"):
        return region
    raise UsageError("Amazon Bedrock needs a region: set AWS_REGION")


def vertex_location(env: Mapping[str, str]) -> str:
    if location := _place(env, "GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"):
        return location
    raise UsageError("Vertex AI needs a location: set GOOGLE_CLOUD_LOCATION to global, us, eu or a region")


def vertex_host(location: str) -> str:
    if location in ("us", "eu"):
        return f"aiplatform.{location}.rep.googleapis.com"
    return "aiplatform.googleapis.com" if location == "global" else f"{location}-aiplatform.googleapis.com"


@functools.cache  # A service's jobs share one credential.
def aws_auth(region: str) -> httpx2.Auth:
    _require("botocore")
    return _AwsAuth(region)


@functools.cache
def google_auth(project: str, location: str) -> httpx2.Auth:
    _require("google", "google.auth", "requests")
    return _GoogleAuth(project, location)


def _require(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise UsageError("`cloud` needs the clouds' own libraries. In a checkout, run: pip install '.[cloud]'")


def _place(env: Mapping[str, str], *variables: str) -> str | None:
    """The value of the first variable that is set. It becomes part of a host's name, so it must be a plain word."""
    for variable in variables:
        if value := env.get(variable, "").strip().lower():
            if not re.fullmatch(r"[a-z0-9-]+", value):
                raise UsageError(f"{variable} is not the name of a region: use only letters, digits and hyphens")
            return value
    return None
