"""A loopback relay in front of a test's database, which can cut a connection at a chosen moment."""

import contextlib
import select
import socket
import threading

from tests.support.processes import LOOPBACK, PATIENCE


class Proxy:
    """Arm it with ``cut``. It then acts once, on the next request that contains some text.

    ``replacements`` maps text in requests to other text of the same length.
    """

    def __init__(self, server_port, replacements=None):
        self._replacements = replacements or {}
        self.server_port = server_port
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self._plan = None
        self.has_cut = threading.Event()
        self.deliver = threading.Event()
        self.refusing = False

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.deliver.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def cut(self, text, lose, *, then_refuse=False):
        """Drop the client, and lose its "request", the "answer", or "time": in that case the
        request stays in flight until ``deliver`` is set. With "attention", the answer goes
        unread until then, as a frozen client's would."""
        self._plan = (text, lose, then_refuse)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with contextlib.suppress(OSError), client, socket.socket() as server:
            if self.refusing:
                return
            server.connect((LOOPBACK, self.server_port))
            about_lease = False  # A cluster's transactions on its lease are let through.
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    if source is client and b"COMMIT" not in data:
                        about_lease = b"billet_lease" in data
                    if source is client and not about_lease and self._is_awaited(data):
                        self._interfere(client, server, data)
                        return
                    for old, new in self._replacements.items():
                        data = data.replace(old, new)
                    (server if source is client else client).sendall(data)

    def _is_awaited(self, request):
        return self._plan and self._plan[0] in request.replace(b"READ COMMITTED", b"")

    def _interfere(self, client, server, request):
        (_, lose, self.refusing), self._plan = self._plan, None
        self.has_cut.set()
        if lose == "time":
            client.shutdown(socket.SHUT_RDWR)
            self.deliver.wait(PATIENCE)
        if lose != "request":
            server.sendall(request)
            server.recv(65536)
        if lose == "attention":
            self.deliver.wait(PATIENCE)
