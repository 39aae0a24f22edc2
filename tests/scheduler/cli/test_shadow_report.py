"""``billet shadow report``, on records that a shadow might have made."""

import json

import pytest

from scheduler.model import shadow


def record(name, outcome, day, **fields):
    time = f"2026-03-{day:02}T12:00:00Z"
    return {
        "id": name,
        "time": time,
        "operation": "boot",
        "consumers": [name],
        "outcome": outcome,
        **fields,
    }


@pytest.fixture
def recorded(client):
    agreed = [record(f"s{n}", "same_host", 1, seconds=(n + 1) / 1000) for n in range(99)]
    refused = record(
        "big", "would_refuse", 3, consumers=["a", "b"], hosts=["h1", "h1"], reason="no\nroom"
    )
    others = [record("o", "other_host", 1, seconds=2.345), refused, record("m", "missed", 5)]
    client.record_shadowed_requests("nova", [*agreed, *others], ["lacks MyFilter"])
    full = [record(f"v{n}", "overcommitted", 2 + n, hosts=["p"]) for n in range(3)]
    for _ in range(2):  # A call whose answer was lost is repeated.
        client.record_shadowed_requests("cinder", full)


def test_with_no_shadow_the_report_does_not_claim_safety(billet):
    done = billet.ok("shadow report --until 2000-01-01")
    assert "shows nothing either way" in done.out


def test_the_verdict_does_not_vouch_for_requests_that_were_not_judged():
    counts = dict.fromkeys(shadow.OUTCOMES, 0) | {"same_host": 1, "missed": 1, "unjudged": 1}
    assert shadow.verdict(counts) == (
        "No risk was found in 1 request. 2 more went unjudged or missed, and could hide one."
    )


def test_a_risk_is_listed_with_its_reason_and_exits_1(billet, recorded):
    done = billet("shadow report --limit 2")

    assert done.status == 1
    assert done.lines[0] == "105 requests since 2026-03-01 12:00:00 UTC"
    assert {
        "Both chose the same host 99",
        "Of 100 placements that both allow, 99% had the same host.",
        "Billet's time to decide: median 50 ms, 99% within 99 ms, at most 2300 ms.",
        r"2026-03-03 12:00:00 nova boot a +1 h1 - no\nroom",
        "Over-committed a pool (the latest 2 of 3):",
        "Nova: lacks MyFilter",
    } <= set(done.lines)


def test_a_period_or_a_service_without_risks_exits_0(billet, recorded):
    early = billet.json("shadow report --since 2026-03-01T13:00+01:00 --until 2026-03-03")
    assert (early["requests"], [f["id"] for f in early["findings"]]) == (101, ["v0"])
    volumes = billet.ok("shadow report --service cinder -f value -c consumer")
    assert volumes.lines == ["v2", "v1", "v0"]
    assert json.loads(billet("shadow report --since 999w -f json").out)["risks"] == 1


@pytest.mark.parametrize("when", ["yesterday", "7", "999999999w", "2026-13-01"])
def test_a_time_that_cannot_be_read(billet, when):
    done = billet("shadow report --since", when)
    assert done.status == 2
    assert "--since: expected a time ago such as 7d" in done.err
