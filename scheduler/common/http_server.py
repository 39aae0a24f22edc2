"""The HTTP server of the monitoring endpoints and of the web page."""

import logging
import socket
import ssl
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from cheroot import errors, server, wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter

from scheduler.common import concurrency
from scheduler.model.errors import BadInput

if TYPE_CHECKING:  # Python 3.10 has no wsgiref.types.
    from _typeshed.wsgi import WSGIApplication

LOG = logging.getLogger(__name__)

WORKERS = 10
_CLIENT_TIMEOUT_SECONDS = 10
_CLOSE_SECONDS = 2
_REQUEST_BYTES = 65536


class TlsAdapter(BuiltinSSLAdapter):
    """Leaves the handshake to a worker.

    cheroot shakes hands on the thread that accepts connections, which one silent client would stop.
    """

    def wrap(self, sock: socket.socket) -> tuple[ssl.SSLSocket, dict[str, Any]]:
        try:
            secured = self.context.wrap_socket(
                sock, server_side=True, do_handshake_on_connect=False
            )
        except OSError as error:
            raise errors.FatalSSLAlert(*error.args) from error
        return secured, {"wsgi.url_scheme": "https", "HTTPS": "on"}


class _HttpConnection(server.HTTPConnection):
    def communicate(self) -> bool:
        if isinstance(self.socket, ssl.SSLSocket):
            try:
                self.socket.do_handshake()
            except OSError as error:
                LOG.debug("No TLS handshake with %s: %s", self.remote_addr, error)
                return False
        return bool(super().communicate())  # type: ignore[no-untyped-call]


class WebServer(wsgi.Server):
    """``section`` is the one that has its ``bind_host`` and ``bind_port`` options."""

    ConnectionClass = _HttpConnection
    max_request_header_size = _REQUEST_BYTES
    max_request_body_size = _REQUEST_BYTES
    keep_alive_conn_limit = 0  # Each connection is closed after one answer.

    def __init__(self, host: str, port: int, app: "WSGIApplication", section: str) -> None:
        super().__init__(
            (host, port),
            app,
            numthreads=WORKERS,
            server_name="billet",
            request_queue_size=32,
            timeout=_CLIENT_TIMEOUT_SECONDS,
        )
        self.shutdown_timeout = None  # close() limits the wait, in a way that suits eventlet too.
        self._address = f"{host} port {port}"
        self._section = section

    def start_in_background(self) -> None:
        """Return once the server is listening. Raises BadInput if the address cannot be used."""
        listening: Future[None] = Future()
        threading.Thread(target=self._run, args=[listening], name="http", daemon=True).start()
        listening.result()

    def close(self) -> None:
        """Stop listening, and wait a short while for the requests that are under way."""
        stopping = threading.Thread(target=self.stop, name="stop http", daemon=True)
        stopping.start()
        concurrency.join(stopping, _CLOSE_SECONDS)

    def _run(self, listening: Future[None]) -> None:
        # prepare() starts the workers. Started from this daemon thread, they are daemon threads
        # too, and so never keep the process from exiting.
        try:
            self.prepare()
        except Exception as error:
            listening.set_exception(error)
        else:
            listening.set_result(None)
            self.serve()

    def bind(self, family: int, type: int, proto: int = 0) -> socket.socket:
        """Name the options and the cause, which cheroot would bury in a longer message."""
        try:
            bound: socket.socket = super().bind(family, type, proto)
        except OSError as error:
            problem = f"cannot listen on {self._address}: {error.strerror}"
            raise BadInput(f"[{self._section}] bind_host, bind_port: {problem}") from None
        return bound

    def process_conn(self, conn: server.HTTPConnection) -> None:
        """Give a connection a worker only once it has sent something.

        cheroot gives a new connection a worker at once, so a few silent clients would take all.
        """
        if conn.last_used is None:
            self.put_conn(conn)
        else:
            super().process_conn(conn)

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """Write to the log, not to standard error. Below ERROR, cheroot reports lost clients."""
        if level >= logging.ERROR:
            LOG.error("Cannot answer a %s request: %s", self._section, msg, exc_info=traceback)
        else:
            LOG.debug("HTTP server: %s", msg)
