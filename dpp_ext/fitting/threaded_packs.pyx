"""Shares the packs of a search among Python's threads."""

import numpy as np

from dpp_ext.fitting.packs cimport Room, advance_pack, carve_room, pack_width
from dpp_ext.workspace cimport carved


cdef class SharedPacks:
    """`run_chunks(work, count)` must call `work(i)` for each i, and return when all have."""

    def __cinit__(self, Watcher watcher not None, int n_threads, run_chunks, keep_alive):
        self.watcher, self.n_threads, self.run_chunks = watcher, max(n_threads, 1), run_chunks
        self.keep_alive, self.rooms = keep_alive, {}

    def advance_chunk(self, int chunk):
        cdef Climber* climbers[MOST_CLIMBERS]
        cdef Room room
        cdef double* cursor = NULL
        cdef int slot, width = pack_width(), count = self.count, first = chunk * width
        if not 0 <= chunk < min(self.n_threads, count):
            raise ValueError("there is no such chunk to advance")
        if chunk not in self.rooms:
            carve_room(&room, self.objective.data.n_items, &cursor)
            self.rooms[chunk] = np.zeros(carved(cursor))
        cdef double[::1] work = self.rooms[chunk]
        cursor = &work[0]
        carve_room(&room, self.objective.data.n_items, &cursor)
        for slot in range(count):
            climbers[slot] = &self.climbers[slot]
        with nogil:
            while first < count:
                advance_pack(&self.terrain, &room, climbers + first, min(width, count - first))
                first += width * self.n_threads

    cdef void advance(self, const Terrain* terrain, Climber** climbers, int count) noexcept:
        cdef int slot, n_packs = (count - 1) // pack_width() + 1
        self.objective, self.terrain, self.count = terrain.objective[0], terrain[0], count
        self.terrain.objective = &self.objective
        for slot in range(count):
            self.climbers[slot] = climbers[slot][0]
        try:
            self.run_chunks(self.advance_chunk, min(self.n_threads, n_packs))
        except BaseException as error:
            self.watcher.error, self.watcher.watch.next_poll = error, 0
            return
        for slot in range(count):
            climbers[slot][0] = self.climbers[slot]


cdef void shared_advance(
    void* context, const Terrain* terrain, Climber** climbers, int count
) noexcept nogil:
    with gil:
        (<SharedPacks> context).advance(terrain, climbers, count)
