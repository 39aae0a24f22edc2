"""Reading Billet's files from inside Cinder."""

import pytest

from scheduler.cinder.options import broker_conf
from scheduler.client import BadInput, SchedulerClient


def test_cinders_environment_does_not_choose_billets_broker(tmp_path, monkeypatch):
    monkeypatch.setenv("OS_DEFAULT__TRANSPORT_URL", "rabbit://127.0.0.1:1/cinder")
    path = tmp_path / "billet.conf"
    path.write_text("[DEFAULT]\ntransport_url = kombu+memory:////\n")

    conf = broker_conf([str(path)])

    with SchedulerClient(conf):
        assert conf.transport_url == "kombu+memory:////"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "billet.conf"),
        (b"", "transport_url must be set"),
        (b"[DEFAULT]\ntransport_url =\n", "transport_url must be set"),
        (b"[DEFAULT]\ntransport_url = rabbit://me:hunter2$x@127.0.0.1/\n", "write \\$\\$"),
        (b"[DEFAULT]\nhunter2\n", "billet.conf:2"),
        (b"\xff\xfe", "decode"),
    ],
)
def test_an_unusable_file_gets_one_message_without_its_secrets(tmp_path, content, complaint):
    path = tmp_path / "billet.conf"
    if content is not None:
        path.write_bytes(content)

    with pytest.raises(BadInput, match=rf"^\[billet\] config_files: .*{complaint}") as caught:
        broker_conf([str(path)])

    assert "hunter2" not in str(caught.value)
