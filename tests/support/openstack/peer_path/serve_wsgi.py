"""Serve a peer's WSGI application on loopback: ``python -m serve_wsgi MODULE PORT``."""

import importlib
import socketserver
import sys
from wsgiref import simple_server


class Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True
    request_queue_size = 128


if __name__ == "__main__":
    module, port = sys.argv[1:]
    del sys.argv[1:]  # Nova parses the command line when it is imported.
    application = importlib.import_module(module).application
    simple_server.make_server("127.0.0.1", int(port), application, Server).serve_forever()
