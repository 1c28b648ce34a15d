"""The checks of a request's host, origin and API key."""

import base64
import hmac
import ipaddress
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

from onmt_wr.errors import UserError

WILDCARD = "*"
_DEFAULT_PORTS = {"http": 80, "https": 443}
API_KEY_PARAMETERS = ("api_key", "key")  # of LibreTranslate and of Apertium APy

type Headers = Mapping[str, str]  # with lower-case names


def _parse_hostname(host: str) -> str | None:
    """Return the lower-case name or address in "name:port", or None if `host` is malformed."""
    if any(character in host for character in "/@?#"):
        return None
    try:
        hostname = urlsplit(f"//{host}").hostname
    except ValueError:
        return None
    return hostname.removesuffix(".") if hostname else None


def _parse_origin(url: str) -> str | None:
    """Return the origin of `url` as a browser serializes it, or None if it has none."""
    try:
        parts = urlsplit(url.lower())
        port = parts.port
    except ValueError:
        return None
    if not parts.scheme or not parts.hostname:
        return None
    origin = f"{parts.scheme}://{parts.netloc}"
    if port == _DEFAULT_PORTS.get(parts.scheme):
        return origin.removesuffix(f":{port}")
    return origin


def _parse_address(hostname: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(hostname)
    except ValueError:
        return None


def is_loopback(hostname: str) -> bool:
    address = _parse_address(hostname)
    return hostname == "localhost" or (address is not None and address.is_loopback)


def _is_browser(headers: Headers) -> bool:
    return headers.get("user-agent", "").startswith("Mozilla/")


def _iterate_api_keys(headers: Headers, parameters: Mapping[str, Any]) -> Iterator[bytes]:
    """Yield each value in the request that could be the API key."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield credentials.strip().encode("latin-1")  # restores the bytes of the header
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            yield base64.b64decode(credentials).partition(b":")[2]
    for name in API_KEY_PARAMETERS:
        if isinstance(parameters.get(name), str):
            yield parameters[name].encode(errors="surrogatepass")


@dataclass(frozen=True)
class AccessPolicy:
    """Decides which requests are served. The checks raise `HTTPException`."""

    hostnames: frozenset[str] = frozenset()  # in addition to the loopback names
    allows_any_address: bool = False
    origins: frozenset[str] = frozenset()  # in addition to the server's own
    api_key: str | None = None

    def check_host(self, headers: Headers) -> None:
        """Prevent DNS rebinding, in which a web page resolves its own name to this server."""
        host = headers.get("host")
        if host is None or WILDCARD in self.hostnames:  # a browser always sends the header
            return
        hostname = _parse_hostname(host) or ""
        is_allowed_address = self.allows_any_address and _parse_address(hostname) is not None
        if not (hostname in self.hostnames or is_loopback(hostname) or is_allowed_address):
            raise HTTPException(
                HTTPStatus.FORBIDDEN,
                f"Host {host!r} is not allowed; add it to the server's --allowed_hosts",
            )

    def check_origin(self, headers: Headers) -> None:
        """Refuse a request that a browser has sent for a page of another origin."""
        is_sent_for_page = (
            "origin" in headers
            or headers.get("sec-fetch-site", "none") != "none"
            # Programs can send a Referer too. Weblate sends its own URL.
            or ("referer" in headers and _is_browser(headers))
        )
        if is_sent_for_page:
            self._check_page_origin(headers)

    def check_state_changing_get(self, headers: Headers) -> None:
        """Refuse a GET request that could come from a page which `check_origin` does not detect.

        Over plain HTTP to another machine, a page can load a URL as an image with no header that
        names the page. It cannot change the User-Agent of that request.
        """
        if "origin" in headers or "sec-fetch-site" in headers:
            return
        if "referer" in headers:
            self._check_page_origin(headers)
        elif _is_browser(headers):
            raise HTTPException(
                HTTPStatus.FORBIDDEN,
                "a GET request from a browser could be cross-origin; use POST for this route",
            )

    def is_authorized(self, headers: Headers, parameters: Mapping[str, Any]) -> bool:
        """Return whether the request has the API key, or the server requires none."""
        if self.api_key is None:
            return True
        expected_key = self.api_key.encode()
        keys = _iterate_api_keys(headers, parameters)
        return any(hmac.compare_digest(key, expected_key) for key in keys)

    def _check_page_origin(self, headers: Headers) -> None:
        origin = _parse_origin(headers.get("origin", headers.get("referer", "")))
        if "sec-fetch-site" in headers:  # unlike Host, a proxy does not change it
            is_same_origin = headers["sec-fetch-site"] == "same-origin"
        else:
            is_same_origin = origin is not None and urlsplit(origin).netloc == headers.get("host")
        if not (is_same_origin or origin in self.origins or WILDCARD in self.origins):
            raise HTTPException(
                HTTPStatus.FORBIDDEN,
                f"cross-origin request from {origin or 'an unknown origin'} is not allowed; "
                "add the origin to the server's --allowed_origins",
            )


def build_access_policy(
    listen_host: str,
    allowed_hosts: Iterable[str] = (),
    allowed_origins: Iterable[str] = (),
    api_key: str | None = None,
) -> AccessPolicy:
    """Validate the access options of a server that listens on `listen_host`."""
    if api_key is not None and not api_key.strip():
        raise UserError("api_key is empty; set a key, or remove the option")

    hostnames = {listen_host.lower()}
    accepts_remote_clients = not is_loopback(listen_host)
    if accepts_remote_clients:
        hostnames.add(socket.gethostname().lower())
    for host in allowed_hosts:
        hostname = _parse_hostname(host)
        if hostname is None or (WILDCARD in host and host != WILDCARD):
            raise UserError(f"allowed_hosts: {host!r} is not a host name, such as mt.example.org")
        hostnames.add(hostname)

    origins = set()
    for url in allowed_origins:
        origin = url if url == WILDCARD else _parse_origin(url)
        if origin is None or (WILDCARD in url and url != WILDCARD):
            raise UserError(
                f"allowed_origins: {url!r} is not an origin, such as https://cat.example.org"
            )
        origins.add(origin)
    return AccessPolicy(frozenset(hostnames), accepts_remote_clients, frozenset(origins), api_key)
