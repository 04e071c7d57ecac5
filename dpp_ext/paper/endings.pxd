# The values of dppfit's `Stop` that follow those of fitting/problem.pxd.
cdef enum:
    COMPUTED = 6
    SADDLE
    DIVERGED
    INVALID
