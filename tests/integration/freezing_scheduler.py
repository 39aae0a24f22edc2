"""billet-scheduler, which freezes once in the middle of its first claim, holding the lock."""

import signal
import sys

from scheduler.ledger.journal import Ledger
from scheduler.main import main

FROZEN = "Freezing before the commit"
write = Ledger._write


def write_and_freeze(ledger, transaction, entry, parent):
    written = write(ledger, transaction, entry, parent)
    if written and any(name.startswith(b"claims/") for name in entry.rows):
        Ledger._write = write
        print(FROZEN, flush=True)
        # Not os.kill, after which this thread can run on for long enough to commit.
        signal.raise_signal(signal.SIGSTOP)
    return written


if __name__ == "__main__":
    Ledger._write = write_and_freeze
    sys.exit(main())
