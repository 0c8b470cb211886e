"""A stand-in for the model hub."""

import hashlib

from tests.support.wires import Raw

SHA = "0" * 40


def publish(server, repository, files, *replies):
    names = [{"rfilename": name} for name in files]
    server.on(f"/api/models/{repository}", {"id": repository, "sha": SHA, "siblings": names})
    replies = list(replies)
    for name, data in files.items():

        def answer(seen, data=data):
            if seen.headers.get("authorization") != "Bearer token":
                return Raw(b"", 401)
            start = int(seen.headers.get("range", "bytes=0-")[6:-1])
            return Raw(data[start:], 206 if start else 200)

        etag = hashlib.sha256(data).hexdigest()
        head = Raw(b"", 200, {"ETag": etag, "Content-Length": len(data), "X-Repo-Commit": SHA})
        script = [entry for reply in replies for entry in (head, reply)]
        server.on(f"/{repository}/resolve/{SHA}/{name}", *script, head, answer)
