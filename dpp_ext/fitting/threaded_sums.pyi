from collections.abc import Callable

from dpp_ext.likelihood.observations import Prepared
from dpp_ext.watch import Watcher

class SharedSums:
    def __init__(
        self,
        prepared: Prepared,
        watcher: Watcher,
        n_chunks: int,
        run_chunks: Callable[[Callable[[int], None], int], object],
    ) -> None: ...
    def add(self, chunk: int) -> None: ...
