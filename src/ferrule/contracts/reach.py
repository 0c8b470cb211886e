"""What a confined MCP server may reach, and the hosts that it or a command connects to."""

import ipaddress
import re
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from ferrule.contracts.messages import Value
from ferrule.contracts.text import one_line

MOST_GRANTS = 500
"""Of each kind, for one server."""

HOST_NAME = r"(?=.{1,253}\Z)[a-z0-9_][a-z0-9_-]{0,62}(?:\.[a-z0-9_][a-z0-9_-]{0,62})*"

_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443, "ssh": 22, "redis": 6379, "mysql": 3306}
_PORTS |= {"postgres": 5432, "postgresql": 5432, "mongodb": 27017, "amqp": 5672, "bolt": 7687}
_PRIVATE = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
    *("192.0.0.0/24", "192.168.0.0/16", "224.0.0.0/3", "::/96", "fc00::/6"),
)
_WRITTEN = r"(?:([a-z][\w+.-]*)://(?:[^/]*@)?)?(\[[^\]]*\]|[^:/?#]*)(?::([0-9]{1,5}))?([/?#].*)?"


class Destination(Struct, frozen=True):
    """Where a TCP connection is meant to go."""

    host: str
    port: int
    via: str = ""
    """The granted name that led here, if this is a private address."""

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def in_words(self) -> str:
        return f"{self}, the private address of {self.via}" if self.via else str(self)

    def fits(self, pattern: str) -> bool:
        """Whether a pattern from `host_pattern` covers it. `*` covers no private address."""
        host, port = re.fullmatch(r"(.*?)(?::(\d+))?", pattern).groups()  # type: ignore[union-attr]
        if port and int(port) != self.port:
            return False
        if host == "*":
            return not is_private(self.host)
        return self.host.endswith(host[1:]) if host.startswith("*.") else self.host == host


def host_pattern(written: str) -> str:
    """The one spelling of a `HOST[:PORT]` or of a URL's host. Raises `ValueError`."""
    text = written.strip().lower()
    with suppress(ValueError):
        return address_name(text)
    found = re.fullmatch(_WRITTEN, text)
    scheme, host, port, rest = found.groups() if found else ("", "", "", "")
    host = host.removesuffix(".")
    star, name = ("*.", host[2:]) if host.startswith("*.") else ("", host)
    with suppress(UnicodeError):
        name = name if name.isascii() else name.encode("idna").decode()
    is_valid = host == "*" or bool(re.fullmatch(HOST_NAME, name))
    with suppress(ValueError):
        name, is_valid = address_name(name.strip("[]")), not star
    if not is_valid or (port and not 0 < int(port) < 65_536) or (not scheme and (rest or "")[1:]):
        raise ValueError(
            f"{one_line(repr(written), 80)} is no host. Write HOST or HOST:PORT, with *. in front "
            "for subdomains"
        )
    port = port or _PORTS.get((scheme or "").partition("+")[0])
    return f"{star}{name}:{int(port)}" if port else f"{star}{name}"


def address_name(text: str) -> str:
    """An IP address as grants name it. Raises `ValueError` for anything else."""
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_unspecified or str(address) in ("127.0.0.1", "::1"):
        return "localhost"
    return f"[{address}]" if address.version == 6 else str(address)


def is_private(host: str) -> bool:
    """Whether it is this machine, or an address of a private network."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host == "localhost"
    return any(address in ipaddress.ip_network(it) for it in _PRIVATE)


class Reach(Value, frozen=True, forbid_unknown_fields=True):
    """What a server gets beyond the default. Paths start at the project, at `~` or at `/`."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    unconfined: bool = False

    def __post_init__(self) -> None:
        if max(map(len, (self.read, self.write, self.hosts))) > MOST_GRANTS:
            raise ValueError(f"a reach may have {MOST_GRANTS} entries of each kind")
        for path in (*self.read, *self.write):
            if not (path.strip() and path.isprintable() and len(path) < 4_096):
                raise ValueError(f"{one_line(repr(path), 80)} is no path")
        force_setattr(self, "hosts", tuple(dict.fromkeys(map(host_pattern, self.hosts))))

    @property
    def is_default(self) -> bool:
        return not (self.read or self.write or self.hosts or self.unconfined)

    def plus(self, more: "Reach") -> "Reach":
        """A confined reach with the grants of both."""
        write = tuple(dict.fromkeys(self.write + more.write))
        read = tuple(it for it in dict.fromkeys(self.read + more.read) if it not in write)
        return Reach(read, write, self.hosts + more.hosts)

    def without(self, other: "Reach") -> "Reach":
        """Less each path and host that the other names, in whichever way."""
        named = {*other.read, *other.write, *other.hosts}
        read, write, hosts = (
            tuple(it for it in kind if it not in named)
            for kind in (self.read, self.write, self.hosts)
        )
        return replace(self, read=read, write=write, hosts=hosts)

    @property
    def grants(self) -> str:
        """Such as `write ~/notes; connect to example.org`."""
        kinds = {"read": self.read, "write": self.write, "connect to": self.hosts}
        return "; ".join(
            f"{verb} {', '.join('the workspace' if it == '.' else it for it in names)}"
            for verb, names in kinds.items()
            if names
        )

    @property
    def flags(self) -> list[str]:
        """The words of a command line that grant it."""
        kinds = {"read": self.read, "write": self.write, "host": self.hosts}
        return [word for kind in kinds for it in kinds[kind] for word in (f"--allow-{kind}", it)]


UNCONFINED = Reach(unconfined=True)
