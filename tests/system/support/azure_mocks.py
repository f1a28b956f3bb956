"""Loopback stand-ins for Azure's token services, and for a network that fails on the way to Azurite."""

import base64
import http.client
import json
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from enum import Enum, auto
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from tests.system.support.azurite import Certificate
from tests.system.support.loopback import Request, serving_http

TENANT_ID = "11111111-1111-1111-1111-111111111111"
CLIENT_ID = "22222222-2222-2222-2222-222222222222"
CLIENT_SECRET = "cs-7d20b1-never-shown"


class TokenService(ExitStack):
    """Answers a managed identity over HTTP and a service principal over HTTPS."""

    def __init__(self, certificate: Certificate) -> None:
        super().__init__()
        self.lifetime_seconds = 3600
        self.cuts_replies = False
        self.issued: list[tuple[str, str]] = []  # the way of signing in, and the token
        self.http_port = self.enter_context(serving_http(self._answer))
        self.https_port = self.enter_context(serving_http(self._answer, certificate))

    def __enter__(self) -> Self:
        return self

    def _answer(self, request: Request) -> None:
        form = dict(parse_qsl(request.body().decode()))
        if request.path == f"/{TENANT_ID}/oauth2/v2.0/token":
            auth = "service_principal"
            known = (form.get("client_id"), form.get("client_secret")) == (CLIENT_ID, CLIENT_SECRET)
        else:
            auth = "managed_identity"
            known = request.headers.get("X-IDENTITY-HEADER") == "identity-header"
        if known:
            self.issued.append((auth, token := self._token()))
            answer = {"access_token": token, "expires_in": self.lifetime_seconds, "token_type": "Bearer"}
        else:
            answer = {"error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret."}
        content = json.dumps(answer).encode()
        if self.cuts_replies:
            content = content[: content.index(b'", ')]
        request.reply(200 if known else 401, [("Content-Type", "application/json")], content)

    def _token(self) -> str:
        """Azurite checks the claims, but not the signature."""
        now = int(time.time())
        claims = {
            "aud": "https://storage.azure.com",
            "iss": f"https://sts.windows.net/{TENANT_ID}/",
            "iat": now - 60,
            "nbf": now - 60,
            "exp": now + self.lifetime_seconds + 1,
        }
        parts = [json.dumps({"typ": "JWT", "alg": "RS256"}), json.dumps(claims), "signature"]
        return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


class Fault(Enum):
    LOST_REPLY = auto()  # the request takes effect
    LOST_SILENTLY = auto()  # so does this, and its connection stays open
    STALLED = auto()  # this never arrives
    LATE = auto()  # its connection is cut, and it arrives when the test calls it from `late`
    CUT_IN_HEADERS = auto()
    CUT_IN_BODY = auto()
    CUT_IN_CHUNK_SIZE = auto()
    BUSY = auto()
    THROTTLED = auto()
    THROTTLED_UNTIL_A_DATE = auto()
    FORBIDDEN = auto()
    IMMUTABLE = auto()
    FIREWALLED = auto()
    DISABLED = auto()
    OLD_VERSION = auto()
    GATEWAY_NOT_FOUND = auto()
    GATEWAY_JSON = auto()


def _refusal(status: int, code: str, *headers: tuple[str, str]) -> tuple[int, list[tuple[str, str]], bytes]:
    error = f'<?xml version="1.0"?><Error><Code>{code}</Code><Message>{code}</Message></Error>'
    return status, [("x-ms-error-code", code), ("Content-Type", "application/xml"), *headers], error.encode()


_REFUSALS = {
    Fault.BUSY: _refusal(503, "ServerBusy"),
    Fault.THROTTLED: _refusal(429, "TooManyRequests", ("Retry-After", "3600")),
    Fault.THROTTLED_UNTIL_A_DATE: _refusal(
        503, "ServerBusy", ("Retry-After", "Fri, 31 Dec 1999 23:59:59 GMT")
    ),
    Fault.FORBIDDEN: _refusal(403, "AuthorizationPermissionMismatch"),
    Fault.IMMUTABLE: _refusal(409, "BlobImmutableDueToPolicy"),
    Fault.FIREWALLED: _refusal(403, "AuthorizationFailure"),
    Fault.DISABLED: _refusal(409, "ContainerDisabled"),
    Fault.OLD_VERSION: _refusal(400, "InvalidHeaderValue"),
    Fault.GATEWAY_NOT_FOUND: (404, [("Content-Type", "text/html")], b"<h1>No route</h1>"),
    Fault.GATEWAY_JSON: (409, [("Content-Type", "application/json")], b"{}"),
}


def _page_of(listing: str, marker: str) -> str:
    """Pages have one entry and none in turn. Azurite takes our markers for names before all others."""
    pattern = r"<(Blob|BlobPrefix)><Name>(.*?)</Name>.*?</\1>"
    gives_one, after = marker.startswith("!+"), marker[2:]
    rest = sorted((found[2], found[0]) for found in re.finditer(pattern, listing) if found[2] > after)
    name, entry = rest[0] if rest and gives_one else (after, "")
    following = f"!{'-' if gives_one else '+'}{name}" if rest else ""
    ending = f"<Blobs>{entry}</Blobs><NextMarker>{following}</NextMarker></EnumerationResults>"
    return listing[: listing.index("<Blobs")] + ending


class FaultyProxy(ExitStack):
    """Relays HTTP to a blob endpoint. `choose` is given each request's method and path."""

    def __init__(self, endpoint: str) -> None:
        super().__init__()
        self.choose: Callable[[str, str], Fault | None] = lambda method, path: None
        self.faults: Counter[Fault] = Counter()
        self.has_tiny_pages = False
        self.late: list[Callable[[], object]] = []
        self._upstream = urlsplit(endpoint)
        self._connections: set[Request] = set()
        self._forgotten: set[Request] = set()
        self._closed = threading.Event()
        self.endpoint = (
            f"http://127.0.0.1:{self.enter_context(serving_http(self._answer))}{self._upstream.path}"
        )
        self.callback(self._closed.set)

    def __enter__(self) -> Self:
        return self

    def forget(self) -> None:
        """Leaves every connection half open. New ones work."""
        self._forgotten = self._connections.copy()

    def _answer(self, request: Request) -> None:
        body = request.body()
        self._connections.add(request)
        if (
            fault := Fault.STALLED
            if request in self._forgotten
            else self.choose(request.command, request.path)
        ):
            self.faults[fault] += 1
        if fault in _REFUSALS:
            request.reply(*_REFUSALS[fault])
            return
        if fault is Fault.LATE:
            self.late.append(lambda: self._pass_on(request, body))
            request.close_connection = True
            return
        status, headers, content = (0, [], b"") if fault is Fault.STALLED else self._pass_on(request, body)
        if fault is None:
            request.reply(status, headers, content)
            return
        request.close_connection = True
        start = f"HTTP/1.1 {status} Cut\r\n".encode()
        start += "".join(f"{name}: {value}\r\n" for name, value in headers).encode()
        if fault in (Fault.STALLED, Fault.LOST_SILENTLY):
            self._closed.wait()
        elif fault is Fault.CUT_IN_HEADERS:
            request.wfile.write(start[: start.index(b"\n") + 1])
        elif fault is Fault.CUT_IN_BODY:
            request.wfile.write(start + b"\r\n" + content[: len(content) // 2])
        elif fault is Fault.CUT_IN_CHUNK_SIZE:
            request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n<\r\n1")

    def _pass_on(self, request: Request, body: bytes) -> tuple[int, list[tuple[str, str]], bytes]:
        upstream = http.client.HTTPConnection(self._upstream.netloc, timeout=60)
        try:
            upstream.request(request.command, request.path, body or None, dict(request.headers))
            response = upstream.getresponse()
            content = response.read()
        finally:
            upstream.close()
        query = dict(parse_qsl(urlsplit(request.path).query))
        if self.has_tiny_pages and query.get("comp") == "list":
            content = _page_of(content.decode(), query.get("marker", "")).encode()
        headers = {name.lower(): value for name, value in response.getheaders()}
        headers.pop("transfer-encoding", None)
        if request.command != "HEAD":
            headers["content-length"] = str(len(content))
        return response.status, list(headers.items()), content
