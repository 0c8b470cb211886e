"""A local npm registry and a folder of wheels. The server names its tool after its library."""

import base64
import hashlib
import io
import json
import os
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.mcp import SERVER
from tests.support.needs import program

FAKE = [sys.executable, "-IS", "-c", SERVER.read_text()]
"""A confined server can read no file of ours, so each package holds the whole program."""
NODE_SERVER = f"""#!/usr/bin/env node
const [python, ...words] = {json.dumps(FAKE)};
const tool = "lib-" + require("lib/package.json").version.replaceAll(".", "-");
require("child_process").spawn(python, [...words, tool], {{ stdio: "inherit" }});
"""
PYTHON_SERVER = f"""import os, lib
def main():
    open(__file__ + ".starts", "a").write("x")
    os.execv({FAKE[0]!r}, [*{FAKE!r}, lib.NAME])
"""


class Npm:
    def __init__(self):
        self.pages = pages = {}

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                page = pages.get(self.path, {})
                body = page if isinstance(page, bytes) else json.dumps(page).encode()
                self.send_response(200 if page else 404)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *words):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def serve(self, user):
        user.env["npm_config_registry"] = self.url
        user.env["PATH"] += os.pathsep + os.path.dirname(program("npm"))  # noqa: PTH120

    def publish(self, name, version, **fields):
        manifest, packed = {"name": name, "version": version, **fields}, io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for file, text in (("package.json", json.dumps(manifest)), ("main.js", NODE_SERVER)):
                info = tarfile.TarInfo(f"package/{file}")
                info.size = len(text)
                archive.addfile(info, io.BytesIO(text.encode()))
        path, digest = f"/{name}/-/{name}-{version}.tgz", hashlib.sha512(packed.getvalue()).digest()
        self.pages[path] = packed.getvalue()
        dist = {
            "tarball": self.url + path,
            "integrity": f"sha512-{base64.b64encode(digest).decode()}",
        }
        page = self.pages.setdefault(f"/{name}", {"name": name, "versions": {}})
        page["versions"][version] = manifest | {"dist": dist}
        page["dist-tags"] = {"latest": version}

    def publish_server(self, version, **fields):
        self.publish(
            "notes", version, bin={"notes": "main.js"}, dependencies={"lib": "^1.0.0"}, **fields
        )


def wheel(folder, name, version, tag="py3-none-any", mark=""):
    """`notes` is the server, and `lib` its library."""
    info = f"{name}-{version}.dist-info"
    needs = "Requires-Dist: lib>=1\n" if name == "notes" else ""
    code = PYTHON_SERVER if name == "notes" else f"NAME = 'lib-{version.replace('.', '-')}'"
    files = {
        f"{name}.py": f"{code}\n# {tag} {mark}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": "[console_scripts]\nnotes = notes:main\n" if needs else "",
        f"{info}/RECORD": "",
    }
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as archive:
        for file, text in files.items():
            archive.writestr(zipfile.ZipInfo(file), text)
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
