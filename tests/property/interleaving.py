"""Runs threads one at a time, and switches between them at points that a seed chooses.

The highest in priority runs until it ends or waits for a lock. At a few random steps, the running
thread drops to the lowest priority, so that the others do all they can while it stands still. This
is probabilistic concurrency testing, which finds a race far sooner than switching at every step.
"""

import contextlib
import sys
import threading
from unittest import mock


class Threads:
    def __init__(self):
        self._runnable = []  # the highest priority first
        self._local = threading.local()
        self._yielded = threading.Semaphore(0)

    def run(self, works, chance, steps, switches=3):
        """Run each function on a thread. ``steps`` is about how many they take between them."""
        self._runnable = [_Thread(self, work) for work in works]
        chance.shuffle(self._runnable)
        threads, demotions = list(self._runnable), set(chance.sample(range(steps), switches))
        taken = 0
        while self._runnable:
            thread = next((t for t in self._runnable if t.may_go()), None)
            assert thread, "every thread is waiting for a lock"
            thread.turn.release()
            self._yielded.acquire()
            if thread.ended or taken in demotions:
                self._runnable.remove(thread)
                if not thread.ended:
                    self._runnable.append(thread)
            taken += 1
        for thread in threads:
            if thread.error:
                raise thread.error

    def step(self, may_go=lambda: True):
        """Let another thread go first. This one goes on once ``may_go`` is true."""
        thread = getattr(self._local, "thread", None)
        if thread:
            thread.may_go = may_go
            self._yielded.release()
            thread.turn.acquire()

    @contextlib.contextmanager
    def owning_locks(self, package):
        """Meanwhile, each lock that a package's own code makes is a ``Lock`` of these threads."""
        real = threading.Lock

        def make():
            caller = sys._getframe(1).f_globals["__name__"]
            return Lock(self) if caller.startswith(f"{package}.") else real()

        with mock.patch("threading.Lock", make):
            yield


class Lock:
    """Taking it is a step, and so is letting it go. Nobody's wait for it times out."""

    def __init__(self, threads):
        self._threads = threads
        self._held = False

    def acquire(self, blocking=True, timeout=-1):
        self._threads.step(lambda: not (blocking and self._held))
        taken, self._held = not self._held, True
        return taken

    def release(self):
        self._held = False
        self._threads.step()

    def __enter__(self):
        self.acquire()

    def __exit__(self, *_):
        self.release()


class _Thread:
    def __init__(self, threads, work):
        self.turn = threading.Semaphore(0)
        self.may_go = lambda: True
        self.ended = False
        self.error = None
        threading.Thread(target=self._run, args=(threads, work), daemon=True).start()

    def _run(self, threads, work):
        threads._local.thread = self
        self.turn.acquire()
        try:
            work()
        except Exception as error:
            self.error = error
        self.ended = True
        threads._yielded.release()
