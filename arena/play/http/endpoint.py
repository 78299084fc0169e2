"""Where a bot is, and what every request to it carries."""

import base64
import ssl
import urllib.request
from functools import cached_property, lru_cache

import httpx
from msgspec import Struct

from arena import __version__
from arena.errors import ArenaError
from arena.play.http.addresses import is_loopback


class Endpoint(Struct, frozen=True, kw_only=True, dict=True):
    url: str
    token: str | None = None
    ca_pem: str | None = None
    allow_networks: tuple[str, ...] | None = None  # None: any address will do

    @cached_property
    def parsed(self) -> httpx.URL:
        return httpx.URL(self.url)

    @cached_property
    def host(self) -> str:
        return self.parsed.raw_host.decode("ascii")

    @property
    def is_https(self) -> bool:
        return self.parsed.scheme == "https"

    @property
    def tls(self) -> ssl.SSLContext:
        return _tls_context(self.ca_pem)

    @cached_property
    def proxy(self) -> str | None:
        """The proxy that the environment names. Behind one, no address could be checked."""
        if self.allow_networks is not None or is_loopback(self.host):
            return None
        proxies = urllib.request.getproxies()
        proxy = proxies.get(self.parsed.scheme) or proxies.get("all")
        if not proxy or urllib.request.proxy_bypass(self.parsed.netloc.decode()):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def request(self, body: bytes | None) -> httpx.Request:
        """A POST of `body`, or without one the hello's GET."""
        headers = {
            "User-Agent": f"skipbo-arena/{__version__}",
            "Accept": "application/json",
            "Accept-Encoding": "identity",
        }
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        elif self.parsed.userinfo:
            login = f"{self.parsed.username}:{self.parsed.password}".encode()
            headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        if body is None:
            return httpx.Request("GET", self.parsed, headers=headers)
        headers["Content-Type"] = "application/json"
        return httpx.Request("POST", self.parsed, headers=headers, content=body)


@lru_cache(maxsize=8)
def _tls_context(ca_pem: str | None) -> ssl.SSLContext:
    """Shared, because making one takes some 50 ms."""
    try:
        context = httpx.create_ssl_context()
    except OSError as error:
        raise ArenaError(
            f"the trusted certificates cannot be read ({error}). Check SSL_CERT_FILE, or unset it."
        ) from None
    if ca_pem:
        context.load_verify_locations(cadata=ca_pem)
    return context
