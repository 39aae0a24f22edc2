"""Messages lose their passwords, and nothing else."""

import pytest

from scheduler.common.conf_check import safe_message
from scheduler.ledger.backends import Timeouts
from scheduler.ledger.urls import backend_for
from scheduler.model.errors import BadInput


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("no rabbit://u:s3cret@a:1,u:s3cret@b:1/ now", "no rabbit://***@b:1/ now"),
        ("rabbit://u:12/s3cret@a/", "rabbit://***@a/"),
        ("rabbit://u/v:s3cret@a/", "rabbit://***@a/"),
        ("rabbit://u:my s3cret@a/ refused", "rabbit://***@a/ refused"),
        ("rabbit://u:s3cret-password=x@a/", "rabbit://***@a/"),
        ("https://u:s3/cret@a/v3", "https://***@a/v3"),
        ("mysql://a/db?password=s3@cret&charset=utf8", "mysql://a/db?password=***&charset=utf8"),
        ("dsn host=a password='my s3cret' port=1", "dsn host=a password=*** port=1"),
    ],
)
def test_passwords_are_hidden(text, shown):
    assert safe_message(ValueError(text)) == shown


@pytest.mark.parametrize(
    "text",
    [
        "GET http://placement:8778/resource_providers?name=host@lvm failed",
        "GET https://[::1]/pools/host@lvm failed",
        "sqlite:////srv/billet@east/ledger.sqlite is empty",
        "rabbit://broker:5672 refused the report of host@lvm",
        "expected rabbit://USER:PASSWORD@HOST:PORT/",
    ],
)
def test_other_text_is_left_whole(text):
    assert safe_message(ValueError(text)) == text


@pytest.mark.parametrize(
    "url", ["mysql://u:billet@127.0.0.1/db", "mysql://127.0.0.1/db?password=billet"]
)
def test_a_password_that_is_also_a_word_is_not_given_away(url):
    message = "The table 'billet_rows' is full"
    assert backend_for(url, Timeouts()).explain(Exception(1114, message)) == message


def test_part_of_a_password_is_not_taken_for_the_host():
    with pytest.raises(BadInput, match="more than one @"):
        backend_for("mysql://u:a@s3/cr?et@127.0.0.1/db", Timeouts())
    assert backend_for("mysql://u@127.0.0.1/db?password=a@b", Timeouts()).url.host == "127.0.0.1"
