"""Threads, executors, progress bars, caching, and what this installation runs on."""
