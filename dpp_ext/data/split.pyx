"""Splits text that has no quotes as `csv.reader` would, making a string only for a new cell."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

import numpy as np


cimport cython

cdef enum:
    FIRST_BITS = 10
    # The key of a text up to this long is the text itself.
    KEY_BYTES = 7


@cython.final
@cython.internal
cdef class Vocabulary:
    """An open-addressed hash table, at most half full, that numbers stretches of a text."""

    cdef const uint8_t* text
    cdef list words
    cdef int bits
    cdef int32_t[::1] slots  # the number of a word plus 1; 0 is free
    cdef uint64_t[::1] keys
    cdef int32_t[:, ::1] spans  # the start and size of each word

    def __cinit__(self):
        self.words = []
        self.resize(FIRST_BITS)

    cdef inline Py_ssize_t home(self, uint64_t key) noexcept:
        return (key * 0x9E3779B97F4A7C15ULL) >> (64 - self.bits)

    cdef int resize(self, int bits) except -1:
        cdef Py_ssize_t code, slot, capacity = <Py_ssize_t>1 << bits
        keys, spans = np.empty(capacity // 2, np.uint64), np.empty((capacity // 2, 2), np.int32)
        if self.words:
            keys[:len(self.words)], spans[:len(self.words)] = self.keys, self.spans
        self.bits, self.keys, self.spans = bits, keys, spans
        self.slots = np.zeros(capacity, np.int32)
        for code in range(len(self.words)):
            slot = self.home(self.keys[code])
            while self.slots[slot]:
                slot = (slot + 1) & (capacity - 1)
            self.slots[slot] = code + 1
        return 0

    cdef inline int32_t code_of(self, uint64_t key, Py_ssize_t start, Py_ssize_t size) except -1:
        cdef Py_ssize_t code, slot = self.home(key)
        while self.slots[slot]:
            code = self.slots[slot] - 1
            if self.keys[code] == key and self.spans[code, 1] == size and (
                size <= KEY_BYTES
                or memcmp(self.text + self.spans[code, 0], self.text + start, size) == 0
            ):
                return code
            slot = (slot + 1) & (self.slots.shape[0] - 1)
        return self.add(slot, key, start, size)

    cdef int32_t add(
        self, Py_ssize_t slot, uint64_t key, Py_ssize_t start, Py_ssize_t size
    ) except -1:
        cdef Py_ssize_t code = len(self.words)
        self.words.append((<const char*>self.text)[start:start + size].decode("utf-8"))
        self.slots[slot], self.keys[code] = code + 1, key
        self.spans[code, 0], self.spans[code, 1] = start, size
        if code + 1 == self.keys.shape[0]:
            self.resize(self.bits + 2)
        return code


def split_unquoted(bytes text not None, uint8_t separator):
    """Packed rows of numbers, and the UTF-8 text that each number stands for; 0 is the empty one.

    Spaces before a cell are dropped, and an empty line has no cells.
    """
    cdef Py_ssize_t at = 0, start, n_rows = 0, n_cells = 0, end = len(text)
    if end >= INT32_MAX or separator in b"\r\n\0":
        raise ValueError("the text is too long, or the separator cannot be used")
    cdef const uint8_t* data = text
    cdef Py_ssize_t n_breaks = 1, n_separators = 0
    for start in range(end):
        n_breaks += (data[start] == b"\n") | (data[start] == b"\r")
        n_separators += data[start] == separator
    cdef int64_t[::1] indptr = np.zeros(n_breaks + 1, np.int64)
    cdef int32_t[::1] cells = np.empty(n_breaks + n_separators, np.int32)
    cdef Vocabulary vocabulary = Vocabulary()
    vocabulary.text = data
    vocabulary.code_of(0, 0, 0)
    cdef uint64_t key
    cdef bint has_cell
    # Bytes objects end in a NUL, so `data[end]` can be read.
    while at < end:
        has_cell = data[at] not in b"\r\n"
        while has_cell:
            while data[at] == b" ":
                at += 1
            start, key = at, 0
            while at < end and data[at] != separator and data[at] not in b"\r\n":
                # 257 is odd, so no byte is forgotten, and above 255, so short texts differ.
                key = key * 257 + data[at]
                at += 1
            cells[n_cells] = vocabulary.code_of(key, start, at - start)
            n_cells += 1
            has_cell = data[at] == separator
            at += has_cell
        at += 2 if data[at] == b"\r" and data[at + 1] == b"\n" else 1
        n_rows += 1
        indptr[n_rows] = n_cells
        if n_rows % 1024 == 0:
            PyErr_CheckSignals()
    return indptr.base[:n_rows + 1], cells.base[:n_cells], vocabulary.words
