"""Starting an RPC server on a broker that refuses."""

import threading
from unittest import mock

from scheduler.rpc import transport


def refused():
    server = mock.Mock()
    server.start.side_effect = OSError("rabbit://billet:secret@broker/ refused the login")
    return server


def test_a_refusal_is_logged_without_the_password_and_a_new_server_tried(caplog):
    accepted = mock.Mock()
    servers = iter([refused(), accepted])

    assert transport.listen(servers.__next__, "the broker", threading.Event(), 0) is accepted

    assert "Cannot listen on the broker" in caplog.text
    assert "secret" not in caplog.text


def test_stopping_ends_the_tries():
    stopping = threading.Event()

    def new_server():
        stopping.set()
        return refused()

    assert transport.listen(new_server, "the broker", stopping) is None
