"""The `SOURCE` that people type, as a descriptor."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from ferrule.catalog.folders.tree import ARCHIVES
from ferrule.catalog.marketplaces import server_json
from ferrule.catalog.plugins.formats import FORMATS
from ferrule.catalog.plugins.marketplace import MARKETPLACES
from ferrule.catalog.types.descriptor import BUNDLES, Descriptor, Git, Local, check_descriptor
from ferrule.config.document import Node, parse_document
from ferrule.config.files import read_text
from ferrule.config.values import convert
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.mcpclient.forms import is_entry, parse_servers

_OWNER_AND_REPO = r"\w[\w.-]*/\w[\w.-]*"
_GITHUB_PAGE = r"(https://github\.com/[^/]+/[^/]+)/(?:tree|blob)/([^/]+)/?(.*)"


def parse_pasted(text: str, origin: object) -> Node:
    """JSON as a README has it: perhaps in a code fence, or without its outer braces."""
    text = re.sub(r"(?m)^[ \t]*```\w*[ \t\r]*$", "", text)
    if not text.strip():
        raise FerruleError(f"{origin} is empty. It should hold MCP JSON or a descriptor.")
    return parse_document(f"{{{text}\n}}" if text.lstrip().startswith('"') else text, origin)


def from_text(text: str, origin: object = "the pasted text") -> Json:
    """A descriptor, or pasted MCP JSON, which activates like a short form."""
    document = parse_pasted(text, origin)
    value: Json = document.unambiguous()
    # Both are checked here, where a fault can still be given its line.
    if "source" in value or "kind" in value:
        convert(document, Descriptor)
        return value
    if not (is_entry(value) or server_json.parse(value)):
        parse_servers(document, lambda _: None, strict=True)
    return {"source": {"type": "mcp-config", "config": value}, "activate": True}


def from_short_form(text: str, base: Path) -> Json:
    """A file, a folder, a git URL, `owner/repo`, `npm:NAME`, `pypi:NAME`, `browser`, or JSON."""
    text = text.strip()
    if text.startswith(("{", '"', "```")):
        return from_text(text)
    path = base / os.path.expanduser(text)  # noqa: PTH111 (it takes any text)
    if text and text != "browser" and os.path.exists(path):  # noqa: PTH110
        for manifest in (*MARKETPLACES, *(it.manifest for it in FORMATS)):
            path = Path(str(path).removesuffix(f"/{manifest}"))
        if path.is_file() and path.suffix.lower() not in (".md", *ARCHIVES, *BUNDLES):
            return from_text(read_text(path), path)
        if path.suffix != ".git":
            return {"source": {"type": "local", "path": str(path)}, "activate": True}
        text = str(path)
    else:
        _refuse_slip(text, path)
    return {"source": _remote(text), "activate": True}


def as_typed(source: Git, base: Path) -> Local | Git:
    """A repository may be given as in a short form: a folder, `owner/repo` or a GitHub page."""
    check_descriptor(Descriptor(source=source))
    text = source.repository.strip()
    path = base / os.path.expanduser(text)  # noqa: PTH111
    if text and os.path.isdir(path):  # noqa: PTH112
        # A working folder counts as it is, with what is not committed yet.
        is_git = source.ref or source.commit or (path / "HEAD").exists()
        return source if is_git else Local(str(path / (source.subdirectory or "")), source.plugin)
    if os.path.exists(path) or not re.fullmatch(f"{_OWNER_AND_REPO}|{_GITHUB_PAGE}", text):  # noqa: PTH110
        return source
    _refuse_slip(text, path)
    meant = msgspec.convert(_remote(text), Git)
    return replace(
        source,
        repository=meant.repository,
        ref=source.ref or meant.ref,
        subdirectory=source.subdirectory or meant.subdirectory,
    )


def _refuse_slip(text: str, path: Path) -> None:
    """A slip in a folder's name must not install a stranger's repository."""
    if re.fullmatch(_OWNER_AND_REPO, text) and os.path.isdir(path.parent):  # noqa: PTH112
        raise FerruleError(f"{path} does not exist. For GitHub, write https://github.com/{text}.")


def _remote(text: str) -> Json:
    scheme, _, package = text.partition(":")
    if text == "browser":
        return {"type": "preset", "preset": "playwright-browser"}
    if scheme in ("npm", "pypi"):
        return {"type": scheme, "package": package}
    if page := re.fullmatch(_GITHUB_PAGE, unquote(re.split("[?#]", text)[0])):
        folder = re.sub(r"(?i)/?SKILL\.md$", "", page[3]) or None
        return {"type": "git", "repository": page[1], "ref": page[2], "subdirectory": folder}
    if re.fullmatch(_OWNER_AND_REPO, text):
        return {"type": "git", "repository": f"https://github.com/{text}"}
    if re.match("https?://", text) and text.lower().endswith(BUNDLES):
        raise FerruleError("A bundle is installed from a file. Download it, and give its path.")
    if re.match(r"\w+://|[\w.-]+@[\w.-]+:|\w+::", text) or text.endswith(".git"):
        return {"type": "git", "repository": text}
    raise FerruleError(
        f"{one_line(text, 80)!r} is no file or folder here. A source is a descriptor file, a "
        "folder, a git URL, owner/repo, npm:PACKAGE, pypi:PACKAGE or browser."
    )
