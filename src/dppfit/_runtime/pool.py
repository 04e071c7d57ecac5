"""The threads that work for a caller, and how the process leaves while one is busy.

`ThreadPoolExecutor` would refuse work once the main thread has ended, and would wait at exit for a
call that Ctrl-C has abandoned.
"""

from __future__ import annotations

import atexit
import contextvars
import os
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from dpp_ext.watch import skip_destructors
from dppfit._runtime.blas import current_limits

_Inbox = SimpleQueue[tuple[Callable[[], None], SimpleQueue[None]]]
_idle: list[_Inbox] = []
_busy: set[_Inbox] = set()

# A forked child inherits none of the threads.
os.register_at_fork(after_in_child=_idle.clear)
os.register_at_fork(after_in_child=_busy.clear)


def start(job: Callable[[], None]) -> Callable[[], None]:
    """Run a job that raises nothing, with the caller's context and BLAS limits.

    Returns a call that waits for it.
    """
    context, set_limits = contextvars.copy_context(), current_limits()

    def run() -> None:
        set_limits()
        context.run(job)

    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        try:
            threading.Thread(target=_serve, args=[inbox], name="dppfit", daemon=True).start()
        except RuntimeError:
            # The system has no more threads, or Python is shutting down.
            return run
    done: SimpleQueue[None] = SimpleQueue()
    inbox.put((run, done))
    return done.get


def _serve(inbox: _Inbox) -> None:
    while True:
        run, done = inbox.get()
        _busy.add(inbox)
        run()
        del run
        _busy.discard(inbox)
        _idle.append(inbox)
        done.put(None)


@atexit.register
def _leave() -> None:
    """BLAS's destructor hangs or crashes if a thread is inside it, so skip that, or else wait."""
    while _busy and not skip_destructors():
        time.sleep(0.01)
