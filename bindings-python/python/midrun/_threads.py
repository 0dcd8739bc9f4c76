"""Threads for plain functions. Unlike an executor's, they never delay the exit and never make a job wait."""

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 30


class _Pool:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.idle = threading.Semaphore(0)

    def run(self, job: Callable[[], None]) -> None:
        if not self.idle.acquire(blocking=False):
            threading.Thread(target=self.work, name="midrun-worker", daemon=True).start()
        self.jobs.put(job)

    def work(self) -> None:
        while True:
            try:
                self.jobs.get(timeout=_IDLE_SECONDS)()
            except Empty:
                if self.idle.acquire(blocking=False):
                    return
            else:
                self.idle.release()


_pool = _Pool()


def run_on_thread(job: Callable[[], None]) -> None:
    """The job must not raise."""
    _pool.run(job)


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
