"""Serve a WSGI application on loopback: ``python -m prefork_wsgi MODULE PORT WORKERS``.

It has single-threaded workers, as under uWSGI, so that a slow listing holds up no other request.
"""

import importlib
import os
import sys
from wsgiref import simple_server


class Server(simple_server.WSGIServer):
    request_queue_size = 128


class Quiet(simple_server.WSGIRequestHandler):
    def log_request(self, *arguments):
        pass


if __name__ == "__main__":
    module, port, workers = sys.argv[1:]
    del sys.argv[1:]
    application = importlib.import_module(module).application
    server = simple_server.make_server("127.0.0.1", int(port), application, Server, Quiet)
    for _ in range(int(workers) - 1):
        if os.fork() == 0:  # oslo.db drops the connections that a child inherits.
            break
    while True:  # Not serve_forever, whose select wakes every worker for each connection.
        connection, address = server.get_request()
        try:
            server.finish_request(connection, address)
        except OSError:
            pass  # The client has gone.
        finally:
            server.shutdown_request(connection)
