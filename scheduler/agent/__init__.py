"""The reporting loop that agents share. An agent is a list of feeds; docs/reports.md has rules."""

from scheduler.agent.feed import Feed, Observer, Reading
from scheduler.agent.service import Agent

__all__ = ["Agent", "Feed", "Observer", "Reading"]
