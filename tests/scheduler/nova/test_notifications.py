"""Where and when Nova's notifications go. tests/openstack/nova_verdicts checks their payloads."""

import contextlib
import threading

import oslo_messaging
import pytest
from oslo_messaging.notify import _impl_test

from scheduler.nova.configuration import nova_conf
from scheduler.nova.frontend import NovaEndpoint
from scheduler.nova.notifications import NovaNotifications
from scheduler.nova.translate import wire
from tests.support.nova_builders import spec_obj

START, END = "scheduler.select_destinations.start", "scheduler.select_destinations.end"
DRIVER = "[oslo_messaging_notifications]\ndriver = test"
LEGACY, VERSIONED = "scheduler.billet-1", "nova-scheduler:billet-1"


def sent(rig, tmp_path, text, request):
    path = tmp_path / "nova.conf"
    path.write_text(f"[DEFAULT]\ntransport_url = fake:/\n{text}\n")
    notifications = NovaNotifications(nova_conf.read([str(path)]), "billet-1")
    parts = (rig.settings, rig.scheduler, rig.apis, rig.sync, threading.Event(), notifications)
    _impl_test.reset()
    notifications.start()
    with contextlib.suppress(oslo_messaging.ExpectedException):
        NovaEndpoint(*parts).select_destinations(None, request, ["one", "two"], True)
    notifications.stop()
    return [message for _, message, *_ in _impl_test.NOTIFICATIONS]


@pytest.mark.parametrize(
    ("form", "publishers"),
    [("unversioned", [LEGACY]), ("versioned", [VERSIONED]), ("both", [LEGACY, VERSIONED])],
)
def test_they_have_the_format_in_nova_conf(rig, tmp_path, form, publishers):
    text = f"{DRIVER}\n[notifications]\nnotification_format = {form}"
    messages = sent(rig, tmp_path, text, spec_obj(instance_uuid="one"))
    expected = [(event, publisher) for event in (START, END) for publisher in publishers]
    assert [(each["event_type"], each["publisher_id"]) for each in messages] == expected
    if form == "versioned":
        assert [wire.plain(each["payload"])["instance_uuid"] for each in messages] == ["one", "two"]


def test_a_refusal_has_no_end(rig, tmp_path):
    request = spec_obj({"trait:CUSTOM_NONE": "required"})
    messages = sent(rig, tmp_path, DRIVER, request)
    assert [each["event_type"] for each in messages] == [START]


def test_none_is_sent_without_a_driver(rig, tmp_path):
    assert sent(rig, tmp_path, "", spec_obj()) == []
    assert len(rig.claims()) == 2
