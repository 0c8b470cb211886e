"""Mock hosts and a mock proxy on loopback, and lookups that never leave the test."""

import socket
import socketserver
import threading


class MockHost(socketserver.ThreadingTCPServer):
    """Answers any request with `reached`. As a proxy, it plays the host behind it too."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.heads = []
        """Of each request that it got."""
        self.tunnels = True
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        while head := b"".join(iter(self._line, b"")).decode():
            self.server.heads.append(head)
            if not head.startswith("CONNECT"):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nreached")
                if "keep-going" not in head:
                    return
            elif self.server.tunnels:
                self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
                return

    def _line(self):
        return self.rfile.readline().removeprefix(b"\r\n")


def stub_lookups(monkeypatch):
    """Each name leads to loopback. Gives the list of those that were looked up."""
    names, real = [], socket.getaddrinfo

    def lookup(host, *rest, **more):
        names.extend([host] if host != "127.0.0.1" else [])
        return real("127.0.0.1", *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    return names
