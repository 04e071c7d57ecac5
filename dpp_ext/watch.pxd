# How a long nogil loop hears of Ctrl-C and reports progress.

cdef struct Watch:
    # Returns true if the loop should stop. It is cheap enough to call every microsecond or so.
    bint (*poll)(Watch* watch) noexcept nogil
    void* owner
    double next_poll
    # Written by the loop, for the progress callback.
    long long steps_done
    double best_value


cdef inline bint should_stop(Watch* watch) noexcept nogil:
    return watch != NULL and watch.poll(watch)


cdef class Watcher:
    cdef Watch watch
    cdef object report
    cdef object error
    cdef int raise_if_stopped(self) except -1
