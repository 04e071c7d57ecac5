"""Lets Python interrupt a nogil loop, and follow its progress, and leave while one runs."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec


cdef extern from *:
    """
    static int dpp_skips_destructors;
    #ifdef __GLIBC__
    static void dpp_leave(int status, void *unused) {
        if (dpp_skips_destructors) {
            fflush(NULL);
            _exit(status);
        }
    }
    #define dpp_watch_exit() (on_exit(dpp_leave, NULL) == 0)
    #else
    #define dpp_watch_exit() 0
    #endif
    """
    bint dpp_skips_destructors
    bint dpp_watch_exit()

# Exit handlers run last first, so those of every library that is loaded later still run.
cdef bint watches_exit = dpp_watch_exit()
cdef double SECONDS_BETWEEN_POLLS = 0.05


def skip_destructors():
    """Have the process end, with its status, between Python's clean-up and that of the shared
    libraries. False where the C library tells no handler the status."""
    global dpp_skips_destructors
    dpp_skips_destructors = True
    return watches_exit


cdef class Watcher:
    """Checks for signals, and calls `report(steps_done, best_value)`, twenty times a second.

    An exception from either stops the loop, and is raised once the loop has returned.
    One watcher serves one thread.
    """

    def __cinit__(self, report=None):
        self.report = report
        self.watch = Watch(poll, <void*> self, now() + SECONDS_BETWEEN_POLLS, 0, NAN, NULL, NULL)

    cdef int raise_if_stopped(self) except -1:
        if self.error is not None:
            raise self.error
        return 0


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef bint poll(Watch* watch) noexcept nogil:
    if now() < watch.next_poll:
        return False
    with gil:
        return consult_python(<Watcher> watch.owner)


cdef bint consult_python(Watcher watcher) noexcept:
    if watcher.error is not None:
        return True
    try:
        PyErr_CheckSignals()
        if watcher.report is not None:
            watcher.report(watcher.watch.steps_done, watcher.watch.best_value)
    except BaseException as error:
        watcher.error = error
        return True
    watcher.watch.next_poll = now() + SECONDS_BETWEEN_POLLS
    return False
