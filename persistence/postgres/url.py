"""Reading a database URL. Providers print them for libpq, which knows more parameters than asyncpg does."""

import logging
import ssl
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode, urlsplit

from persistence.errors import StorageError

MALFORMED = "the database URL is malformed: check its host, port and options"

_CONNECT_SECONDS = 5
# asyncpg would send each of these to the server as a setting, and the server would refuse the connection.
_IGNORED = (
    # These are for noticing a dead connection, which `Watch` does sooner.
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    *("client_encoding", "fallback_application_name", "gssdelegation", "load_balance_hosts"),
    *("max_protocol_version", "sslcompression", "sslsni"),
    # Providers add these for Prisma and for their own use.
    *("connection_limit", "pgbouncer", "pool_timeout", "schema", "supa"),
)
# asyncpg can do none of these. Each is refused, unless it has one of the values that demand nothing.
_UNSUPPORTED = {
    "gssencmode": ("disable", "prefer"),
    "hostaddr": (),
    "min_protocol_version": ("3.0",),
    "require_auth": (),
    "requirepeer": (),
    "requiressl": ("0",),
    "sslcertmode": ("allow",),
    "sslcrldir": (),
}
_NEED_A_ROOT_FILE = ("sslcert", "sslcrl", "ssl_min_protocol_version", "ssl_max_protocol_version")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Address:
    """How to reach one of a URL's hosts."""

    url: str
    timeout: int | None
    tls: ssl.SSLContext | None  # None leaves TLS to the URL


def addresses_of(url: str) -> list[Address]:
    """One for each host, because asyncpg would spend its whole timeout on the first if that were silent."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("postgresql", "postgres"):
            raise StorageError("the database URL must begin with postgresql://")
        options = {"application_name": "sessiongate"} | dict(parse_qsl(parts.query, strict_parsing=True))
        timeout = int(options.pop("connect_timeout", _CONNECT_SECONDS))
        tls = _translate(options)
        login, at, hosts = parts.netloc.rpartition("@")
        start = f"postgresql://{login.replace('@', '%40')}{at}"
        return [
            Address(f"{start}{host}{parts.path}?{urlencode(query)}", timeout if timeout > 0 else None, tls)
            for host, query in _each_host(hosts, options)
        ]
    except ValueError:  # The error's own message may quote a piece of the password.
        raise StorageError(MALFORMED) from None


def _each_host(hosts: str, options: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
    """The hosts are listed either before the path or in the parameter `host`."""
    if not (listed := hosts or options.get("host")):
        return [("", options)]
    names, ports = listed.split(","), options.get("port", "").split(",")
    each = zip(names, ports * len(names) if len(ports) == 1 else ports, strict=True)
    return [
        (name if hosts else "", options | ({} if hosts else {"host": name}) | ({"port": port} if port else {}))
        for name, port in each
    ]


def _translate(options: dict[str, str]) -> ssl.SSLContext | None:
    """Leave only the options that asyncpg or the server knows. Returns the TLS settings if they cannot be options."""
    for name in _IGNORED:
        options.pop(name, None)
    for name, harmless in _UNSUPPORTED.items():
        if options.pop(name, None) not in (None, *harmless):
            raise StorageError(f"the database URL's `{name}` cannot be honoured; remove it to connect without")
    tls = _system_roots(options) if options.get("sslrootcert") == "system" else None
    binding = options.pop("channel_binding", "prefer")
    if binding not in ("disable", "prefer", "require"):
        raise StorageError("the database URL's `channel_binding` must be disable, prefer or require")
    if options.get("ssl") == "true":  # This is JDBC's spelling, which libpq accepts too.
        options.setdefault("sslmode", "require")
        del options["ssl"]
    if binding == "require":
        options.setdefault("sslmode", "require")
    if binding == "require" and options["sslmode"] != "verify-full":
        logger.warning(
            "The database URL's channel_binding=require is not enforced. "
            "To be sure of the server's identity, use sslmode=verify-full, with sslrootcert=system or a file."
        )
    return tls


def _system_roots(options: dict[str, str]) -> ssl.SSLContext:
    # Anyone can get a certificate from a public authority, so it proves nothing unless its host name is checked.
    if options.setdefault("sslmode", "verify-full") != "verify-full":
        raise StorageError("the database URL's sslrootcert=system needs sslmode=verify-full")
    for name in _NEED_A_ROOT_FILE:
        if name in options:
            raise StorageError(f"with `{name}`, the database URL's sslrootcert must be a file")
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])  # The server requires this with sslnegotiation=direct.
    return context
