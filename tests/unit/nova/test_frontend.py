import threading
from unittest import mock

from oslo_config import cfg

from scheduler.nova import frontend, options


def test_a_broker_that_refuses_is_logged_without_its_password_and_tried_again(monkeypatch, caplog):
    listening = threading.Event()
    refused, accepted = mock.Mock(), mock.Mock()
    refused.start.side_effect = OSError("rabbit://nova:secret@broker/ refused the login")
    accepted.start.side_effect = listening.set
    servers = mock.Mock(side_effect=[refused, accepted])
    monkeypatch.setattr(frontend.oslo_messaging, "get_rpc_server", servers)
    monkeypatch.setattr(frontend, "_LISTEN_AGAIN_SECONDS", 0)
    for name in ("Cloud", "apis", "transport"):
        monkeypatch.setattr(frontend, name, mock.Mock())
    conf = cfg.ConfigOpts()
    conf.register_opt(cfg.StrOpt("host", default="here"))
    options.register_opts(conf)

    frontend.NovaFrontEnd(conf, mock.Mock()).start()

    assert listening.wait(60)
    assert "Cannot listen on Nova's broker" in caplog.text
    assert "secret" not in caplog.text
