"""Answers a confined child's DNS queries with made-up addresses, and remembers their names."""

import ipaddress
import re
import struct
from contextlib import suppress
from pathlib import Path

from ferrule.contracts.reach import HOST_NAME
from ferrule.system.disk.files import write_atomic
from ferrule.system.protected import real

SERVER = ("127.0.0.1", 53)

_ADDRESSES = ipaddress.ip_network("44.128.0.0/16")
"""Amateur radio's range for tests. No real host has one, and yet it does not look private, which
would make a program that guards against private addresses refuse every name."""
_A_RECORD = b"\0\1\0\1"
_ANSWER, _NO_SUCH_NAME = 0x8580, 0x8583
_SECONDS_TO_KEEP = 60


class Names:
    def __init__(self) -> None:
        self._addresses: dict[str, ipaddress.IPv4Address | ipaddress.IPv6Address] = {}
        self._names: dict[str, str] = {}

    def name_of(self, address: str) -> str | None:
        return self._names.get(address)

    def answer(self, query: bytes) -> bytes:
        """The reply to a query. Only a question for an IPv4 address gets a record."""
        labels, end = [], 12
        while end < len(query) and (size := query[end]):
            labels.append(query[end + 1 : end + 1 + size].decode("latin-1").lower())
            end += 1 + size
        name, question = ".".join(labels), query[12 : end + 5]
        is_name = re.fullmatch(HOST_NAME, name) and name.count(".") == len(labels) - 1
        # A name that ends in a number could pass for an address, and `.invalid` never exists.
        if not is_name or re.fullmatch(r"\d+|0x[\da-f]*|invalid|arpa", labels[-1]):
            return query[:2] + struct.pack("!5H", _NO_SUCH_NAME, 1, 0, 0, 0) + question
        record = b""
        if question.endswith(_A_RECORD) and (address := self._address_of(name)):
            record = b"\xc0\x0c" + _A_RECORD + struct.pack("!IH", _SECONDS_TO_KEEP, 4) + address
        return query[:2] + struct.pack("!5H", _ANSWER, 1, bool(record), 0, 0) + question + record

    def _address_of(self, name: str) -> bytes | None:
        if name.endswith(".localhost") or name == "localhost":
            return bytes((127, 0, 0, 1))
        if name not in self._addresses:
            if len(self._addresses) + 2 >= _ADDRESSES.num_addresses:
                return None
            self._addresses[name] = address = _ADDRESSES[len(self._addresses) + 1]
            self._names[str(address)] = name
        return self._addresses[name].packed


def resolver_files(folder: Path) -> dict[Path, Path]:
    """Writes the files that send a child's lookups to us. Returns them by those they replace."""
    texts = {"resolv.conf": f"nameserver {SERVER[0]}\n"}
    with suppress(OSError):
        lines = Path("/etc/hosts").read_text(errors="replace").splitlines(keepends=True)
        texts["hosts"] = "".join(it for it in lines if re.match(r"\s*(127\.|::1\s|0\.0\.0\.0)", it))
    files = {}
    for name, text in texts.items():
        if (original := real(f"/etc/{name}")).is_file():
            files[original] = copy = folder / name
            # Writing it anew would take it away from the children that have it mounted.
            if not copy.is_file() or copy.read_text(errors="replace") != text:
                write_atomic(copy, text.encode(), private=True)
    return files
