import signal

# A shell starts background jobs with SIGINT ignored, and Python then leaves it so. The tests of
# Ctrl-C, and the processes that they start, need to hear it.
signal.signal(signal.SIGINT, signal.default_int_handler)
