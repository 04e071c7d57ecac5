from collections.abc import Callable

from dpp_ext.watch import Watcher

class SharedPacks:
    def __init__(
        self,
        watcher: Watcher,
        n_threads: int,
        run_chunks: Callable[[Callable[[int], None], int], object],
        keep_alive: object,
    ) -> None: ...
    def advance_chunk(self, chunk: int) -> None: ...
