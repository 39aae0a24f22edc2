"""Serve a peer's WSGI application on loopback: ``python -m serve_wsgi MODULE PORT``."""

import sys

from wsgi_applications import load


def serve(application, port):
    # These come after the application, since an older Nova has eventlet patch what they use.
    import socketserver
    from wsgiref import simple_server

    class Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
        daemon_threads = True
        request_queue_size = 128

    simple_server.make_server("127.0.0.1", port, application, Server).serve_forever()


if __name__ == "__main__":
    module, port = sys.argv[1:]
    del sys.argv[1:]  # Nova parses the command line when it is imported.
    serve(load(module), int(port))
