"""Leaving the process, the limit on BLAS, the cores allowed, bars, and a LAPACK that fails."""

import io
import math
import os
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import dppfit
from dppfit._runtime import blas, cores, threads


def run(source, **environment):
    command = [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(source)]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize("blas_threads", ["1", "2"])
def test_exit_after_ctrl_c_in_lapack(blas_threads, tmp_path):
    """Python's last words are written while the call is still running."""
    done = run(
        f"""
        import atexit, functools, os, signal, sys, threading
        atexit.register(lambda: print("finished:", not pool._busy))
        import numpy as np
        from dppfit._runtime import pool, threads

        A = np.random.default_rng(0).random((3000, 3000))
        log = open({str(tmp_path / "log")!r}, "w")
        log.write("never closed")
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            threads.interruptible(np.inf, functools.partial(np.linalg.eigh, A))
        except KeyboardInterrupt:
            sys.exit(130)
        """,
        OPENBLAS_NUM_THREADS=blas_threads,
    )
    waits = "CS_GNU_LIBC_VERSION" not in os.confstr_names
    assert (done.returncode, done.stdout, done.stderr) == (130, f"finished: {waits}\n", "")
    assert (tmp_path / "log").read_text() == "never closed"


def test_threads_serve_a_thread_that_outlives_the_main_one():
    done = run("""
        import threading, numpy as np, dppfit

        def sample():
            threading.main_thread().join()
            print(len(dppfit.DPP(L=np.eye(5) + 1).sample(10**6, threads=2)))
            print("dppfit" in [thread.name for thread in threading.enumerate()])

        threading.Thread(target=sample).start()
    """)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["1000000", "True"], "")


def test_work_is_done_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads.pool, "_idle", [])
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert threads.map_chunks(lambda chunk: chunk, 5, 3) == [0, 1, 2, 3, 4]
    assert threads.interruptible(math.inf, lambda: 7) == 7


class PerThreadBlas(threading.local):
    """As threadpoolctl presents MKL, and OpenBLAS with OpenMP."""

    count = 4

    def get_num_threads(self):
        return self.count

    def set_num_threads(self, count):
        self.count = count


def test_a_limit_that_is_per_thread_reaches_every_worker(monkeypatch):
    library, together = PerThreadBlas(), threading.Barrier(3, timeout=60)
    monkeypatch.setattr(blas, "_libraries", lambda: {False: [], True: [library]})

    def count(_):
        together.wait()
        return library.count

    def hold():
        with blas.single_blas_thread:
            seen.append(library.count)
        seen.append(library.count)

    assert threads.map_chunks(count, 3, 3) == [1, 1, 1]
    with blas.single_blas_thread:
        assert threads.interruptible(math.inf, library.get_num_threads) == 1
        seen, other = [], threading.Thread(target=hold)
        other.start()
        other.join()
    assert seen == [1, 4]
    assert threads.interruptible(math.inf, library.get_num_threads) == library.count == 4


V1 = "cpu,cpuacct/cpu.cfs_{}_us"


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "300000 100000"}, 1),
        ("3:cpu,cpuacct:/docker/x", {V1.format("quota"): "300", V1.format("period"): "100"}, 3),
        ("3:cpu,cpuacct:/", {V1.format("quota"): "-1", V1.format("period"): "100"}, math.inf),
        (None, {}, math.inf),
    ],
)
def test_cpu_quota(tmp_path, groups, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores.cpu_quota(tmp_path) == quota


@pytest.mark.parametrize(
    ("share", "quota", "allowed"),
    [("", 9, 8), ("3", 9, 3), ("3,2", 2, 2), ("0", 5, 5), ("x", 9, 8)],
)
def test_the_default_is_the_cores_allowed(monkeypatch, share, quota, allowed):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cores, "cpu_quota", lambda: quota)
    monkeypatch.setenv("OMP_NUM_THREADS", share)
    assert threads.thread_count(None, 60) == allowed
    assert threads.thread_count(6, 60) == 6


def test_chunks_are_neither_too_short_nor_too_long():
    assert threads.chunk_count(0) == 1
    for seconds in np.geomspace(2e-3, 1e4, 200):
        assert 2e-3 <= seconds / threads.chunk_count(seconds) < 0.051


def test_a_bar_leaves_the_start_method_open():
    done = run("""
        import multiprocessing, sys, dppfit
        sys.stderr.isatty = lambda: True
        dppfit.fit([[0], []])
        dppfit.fit([[0], []], progress=True)
        multiprocessing.set_start_method("spawn")
    """)
    assert done.returncode == 0 and "Fitting" in done.stderr, done.stderr


class OnlyWrites:
    def write(self, text):
        pass


def test_any_standard_error_will_do(monkeypatch):
    (closed := io.StringIO()).close()
    for stream in OnlyWrites(), None, closed:
        monkeypatch.setattr(sys, "stderr", stream)
        for progress in [None] if stream is closed else [None, True]:
            assert dppfit.fit([[0], []], progress=progress).converged


def test_a_failure_of_syevd_is_mended_or_raised():
    """SciPy's pointer to it is replaced before the kernels take it."""
    done = run("""
        import ctypes as c, numpy as np
        from scipy.linalg import cython_lapack

        @c.CFUNCTYPE(None, *[c.POINTER(c.c_int)] * 11)
        def fail(*arguments):
            failures.append(1)
            arguments[-1][0] = 1

        failures = []
        c.pythonapi.PyCapsule_SetPointer(c.py_object(cython_lapack.__pyx_capi__["dsyevd"]), fail)
        import dppfit
        from dpp_ext.embedding.foreign import Status, function

        # With rank 3, the prepared sampler holds the eigenvalues after a header of four numbers.
        n, Q = 20, np.linalg.qr(np.random.default_rng(0).standard_normal((20, 3)))[0]
        sampler, work = (np.zeros(function(f"sampler_{what}")(n)) for what in ("size", "workspace"))
        K = (Q * [0.2, 0.5, 0.7]) @ Q.T
        arguments = K.ctypes, sampler.ctypes, len(sampler), work.ctypes, len(work)
        assert function("prepare_sampler")(n, *arguments) == Status.OK
        assert failures and np.allclose(sampler[4:7], [0.2, 0.5, 0.7])
        try:
            dppfit.fit([[0], [1], [0, 1], [2], [], [0], [1]], "frequency")
        except np.linalg.LinAlgError as error:
            print(error)
    """)
    assert "eigenvalues of the raw estimate" in done.stdout, done.stderr
