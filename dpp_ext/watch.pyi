from collections.abc import Callable

class Watcher:
    def __init__(self, report: Callable[[int, float], object] | None = None) -> None: ...
