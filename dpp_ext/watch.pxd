# How a long nogil loop hears of Ctrl-C and reports progress.

cdef struct Watch:
    # Returns true if the loop should stop. It is cheap enough to call every microsecond or so.
    bint (*poll)(Watch* watch) noexcept nogil
    void* owner
    double next_poll
    # Written by the loop, for the progress callback.
    long long steps_done
    double best_value
    # Unless NULL, where `note` appends values, up to the end.
    double* trace
    double* trace_end


cdef inline bint should_stop(Watch* watch) noexcept nogil:
    return watch != NULL and watch.poll(watch)


cdef inline void note(Watch* watch, double value) noexcept nogil:
    if watch != NULL and watch.trace < watch.trace_end:
        watch.trace[0] = value
        watch.trace += 1


cdef class Watcher:
    cdef Watch watch
    cdef object report
    cdef object error
    cdef int raise_if_stopped(self) except -1
