"""Laying out why hosts were chosen or refused."""

from collections.abc import Iterator, Sequence

from scheduler.cli import output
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
        [place, entry["host"], entry["weight"], *map(entry.get("shares", {}).get, weighers)]
        for place, entry in enumerate(ranking, 1)
    ]
    return Table(["rank", "host", "weight", *weighers], rows)
