"""Laying out why hosts were chosen or refused."""

from collections.abc import Iterator, Sequence
from typing import Any

from scheduler.cli import output, words
from scheduler.cli.output import Block, Table
from scheduler.model.errors import NoValidHost
from scheduler.model.text import counted
from scheduler.rpc.results import ItemExplanation, Ranked


def refusal(error: NoValidHost) -> str:
    """What follows a refusal's sentence: how many hosts each filter removed."""
    return output.as_table(items(error.explanation.get("items") or [], ranked=False))


def items(explained: Sequence[ItemExplanation], ranked: bool = True) -> Iterator[Block]:
    """For each item, how many hosts each filter removed, and the best of those left."""
    for number, item in enumerate(explained, 1):
        yield ""
        label = f"Item {number}: " if len(explained) > 1 else ""
        yield f"{label}{item['passed']} of {counted(item['hosts'], 'host')} passed the filters."
        if any(item["rejected"].values()):
            yield _filter_counts(item)
        if ranked and item["ranking"]:
            yield ""
            yield _ranking(item["ranking"])


def _filter_counts(item: ItemExplanation) -> Table:
    rows, left = [], item["hosts"]
    for name, removed in item["rejected"].items():
        if removed:
            left -= removed
            rows.append([name, removed, left])
    return Table(["filter", "removed", "left"], rows)


def _ranking(ranking: Sequence[Ranked]) -> Table:
    weighers = list(dict.fromkeys(name for entry in ranking for name in entry.get("shares", {})))
    rows = [
        [
            place,
            entry.get("node_name", entry["host"]),
            entry["weight"],
            *map(entry.get("shares", {}).get, weighers),
        ]
        for place, entry in enumerate(ranking, 1)
    ]
    return Table(["rank", "host", "weight", *weighers], rows)


def request_line(asked: dict[str, Any], consumer: str) -> str:
    """The part of a recorded request that was about one consumer, on one line."""
    entries = asked.get("items") or [asked.get("item") or {}]
    item = next((i for i in entries if consumer in i.get("consumers", ())), entries[0])
    parts = [f"{item['kind']}, {words.amounts(item['resources'])}"] if "kind" in item else []
    shown_elsewhere = ("items", "item", "kind", "resources", "consumers", "consumer")
    rest = {**asked, **item}
    parts += [
        f"{key} {output.cell(v)}" for key, v in rest.items() if v and key not in shown_elsewhere
    ]
    return "; ".join(parts)
