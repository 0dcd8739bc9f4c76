"""Passes the core's log to the logger `midrun`. The core only queues records, and the program's threads emit them."""

from __future__ import annotations

import atexit
import logging
import threading

from ._native import set_log_level, take_logs

logger = logging.getLogger("midrun")
# By the core's number for each, in which 0 is off.
_LEVELS = (logging.NOTSET, logging.WARNING, logging.INFO, logging.DEBUG)
_level = 0
_turn = threading.RLock()


def follow_level() -> None:
    """`logging` tells nobody of a change, so each call into the core looks."""
    global _level
    level = 0
    if logger.hasHandlers():
        threshold = logger.getEffectiveLevel()
        level = (threshold <= logging.WARNING) + (threshold <= logging.INFO) + (threshold <= logging.DEBUG)
    if level != _level:
        _level = level
        set_log_level(level)


@atexit.register
def emit() -> None:
    """When it returns, all that was logged before the call has been emitted, on this thread or another."""
    if not _level:
        return
    with _turn:
        for number, time, text in take_logs():
            level = _LEVELS[number]
            if logger.isEnabledFor(level):
                record = logger.makeRecord(logger.name, level, __file__, 0, text, (), None)
                record.created, record.msecs = time / 1000, time % 1000
                logger.handle(record)


def after_fork() -> None:
    global _turn
    _turn = threading.RLock()
