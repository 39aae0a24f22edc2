"""billet-scheduler with its conflict check taken out, to show that the checker notices."""

import sys
import time

from scheduler.ledger.journal import Ledger
from scheduler.main import main


def commit_regardless(ledger, entry):
    """Write the entry after whatever others have written since it was decided."""
    time.sleep(0.05)  # a slow database, so that the others have
    with ledger.locked() as locked:
        missed = locked.since(entry.number - 1)
        locked.commit(entry._replace(number=entry.number + len(missed)))
    # Told to catch up, the scheduler finds its own claims and answers as if to a repeat.
    return not missed


if __name__ == "__main__":
    Ledger.commit = commit_regardless
    sys.exit(main())
