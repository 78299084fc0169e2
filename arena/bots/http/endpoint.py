"""Describes where a bot is and builds the requests to it, and shell commands that resend them."""

import base64
import json
import re
import shlex
import ssl
import urllib.request
from functools import cached_property, lru_cache

import httpx
from msgspec import Struct

from arena import __version__
from arena.bots.entrant import Hosted, Relayed
from arena.system.errors import ArenaError
from arena.system.network import is_loopback
from arena.system.text import printable

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class Endpoint(Struct, frozen=True, kw_only=True, dict=True):
    """A bot's address, with the credentials and network rules that apply to it."""

    url: str
    token: str | None = None
    ca_pem: str | None = None
    trusted: bool = True  # if False, the URL may lead only to public addresses and `allow_networks`
    allow_networks: tuple[str, ...] = ()
    relayed: Relayed | None = None  # set if the bot is reached through `arena connect`
    # For a sandboxed bot, the folder with the Unix socket through which the bot's private network
    # is reached. See `sandbox/socket_broker.py`.
    broker_folder: str | None = None

    @staticmethod
    def of(bot: Hosted) -> "Endpoint":
        """Return the endpoint of a bot that the arena does not launch."""
        if bot.relayed:
            return Endpoint(url="http://127.0.0.1/", relayed=bot.relayed)
        fields = set(Endpoint.__struct_fields__) & set(Hosted.__struct_fields__)
        return Endpoint(**{field: getattr(bot, field) for field in fields})

    @cached_property
    def parsed(self) -> httpx.URL:
        return httpx.URL(self.url)

    @cached_property
    def host(self) -> str:
        return self.parsed.raw_host.decode("ascii")

    @property
    def port(self) -> int:
        return self.parsed.port or (443 if self.is_https else 80)

    @property
    def is_https(self) -> bool:
        return self.parsed.scheme == "https"

    @property
    def tls(self) -> ssl.SSLContext:
        return _tls_context(self.ca_pem)

    @cached_property
    def proxy(self) -> str | None:
        """The proxy that the environment names for this URL, if any.

        An untrusted URL never uses one, because the address behind a proxy cannot be checked.
        """
        if not self.trusted or is_loopback(self.host):
            return None
        proxies = urllib.request.getproxies()
        proxy = proxies.get(self.parsed.scheme) or proxies.get("all")
        if not proxy or urllib.request.proxy_bypass(self.parsed.netloc.decode()):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def request(self, body: bytes | None) -> httpx.Request:
        """Build a POST of `body`, or a GET if `body` is None.

        The GET asks for the bot's hello, which gives its version and its concurrency.
        """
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
    """Return a TLS context that also trusts `ca_pem`. It is cached, as making one takes 50 ms."""
    try:
        context = httpx.create_ssl_context()
    except OSError as error:
        raise ArenaError(
            f"the trusted certificates cannot be read ({error}). Check SSL_CERT_FILE, or unset it."
        ) from None
    if ca_pem:
        context.load_verify_locations(cadata=ca_pem)
        # From Python 3.13 this flag refuses an authority made by a plain `openssl req -x509`.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def resend_command(
    request: bytes, url: str | None, token_variable: str | None = None, *, powershell: bool = False
) -> str:
    """Return one line for a POSIX shell, or for PowerShell, that sends `request` to a bot again.

    Without a `url`, the command uses $PORT on this machine. It names the token's environment
    variable and never holds the token, so it is safe to share.
    """
    body = json.dumps(json.loads(request), separators=(",", ":"))  # ASCII, with no control codes
    if token_variable is not None and not _VARIABLE.fullmatch(token_variable):
        token_variable = "BOT_TOKEN"
    line = _powershell_line if powershell else _curl_line
    return line(body, url and printable(url), token_variable)


def _curl_line(body: str, url: str | None, variable: str | None) -> str:
    words = ["curl -sS -i --globoff -H 'Content-Type: application/json'"]
    words += [f'-H "Authorization: Bearer ${variable}"'] if variable else []
    target = shlex.quote(url) if url else '"http://127.0.0.1:${PORT:-8000}/"'
    return " ".join([*words, "--data-binary", shlex.quote(body), target])


def _powershell_line(body: str, url: str | None, variable: str | None) -> str:
    """Build the command without curl, as PowerShell 5 drops quotes in a program's arguments."""

    def quote(text: str) -> str:  # PowerShell also ends a string at a typographic quote
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"

    words = ["Invoke-WebRequest -UseBasicParsing -Method Post -ContentType application/json"]
    words += [f'-Headers @{{Authorization = "Bearer $env:{variable}"}}'] if variable else []
    local = '"http://127.0.0.1:$(if ($env:PORT) {$env:PORT} else {8000})/"'
    return " ".join([*words, "-Body", quote(body), "-Uri", quote(url) if url else local])
