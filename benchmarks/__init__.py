"""Benchmarks. Each figure is a ratio to a baseline that is measured in the same run."""

import logging

from scheduler.common import concurrency

# The tables go to the terminal, where oslo.messaging's advice on queues would break them up.
concurrency.hush()
logging.getLogger("oslo.messaging").setLevel(logging.ERROR)
logging.getLogger("oslo_messaging").setLevel(logging.ERROR)
