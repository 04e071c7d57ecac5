"""Builds the examples outside the checkout, against the installed package."""

import ctypes
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import brute_force
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chisquare

import dpp_ext
import dppfit
from dpp_ext.embedding import foreign, table

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
PUBLIC = Path(dpp_ext.get_include(), "dpp_ext")
HEADER = (PUBLIC / "embedding" / "dppfit.h").read_text()

LIBRARY, *FOLDERS = sysconfig.get_config_vars("LDVERSION", "LIBDIR", "LIBPL")

needs_libpython = pytest.mark.skipif(
    not any(any(Path(folder).glob(f"libpython{LIBRARY}.*")) for folder in FOLDERS),
    reason="this Python has no library to embed",
)


def run(folder, *command, succeeds=True):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"CFLAGS": "-O0"}, capture_output=True, text=True
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout if succeeds else done.stderr


def copy_of(example, tmp_path):
    return shutil.copytree(EXAMPLES / example, tmp_path / example)


def is_drawn_from(K, counts):
    return chisquare(counts, counts.sum() * brute_force.probabilities(K)).pvalue > 1e-3


@pytest.fixture(scope="module")
def cython_folder(tmp_path_factory):
    folder = copy_of("cython", tmp_path_factory.mktemp("example"))
    run(folder, sys.executable, "setup.py", "build_ext", "--inplace")
    return folder


def test_cython(cython_folder):
    script = "import numpy, simulation; numpy.savez('out', **simulation.run(21, 5000))"
    run(cython_folder, sys.executable, "-c", script)
    with np.load(cython_folder / "out.npz") as out:
        truths, tables, estimates = out["truths"], out["tables"], out["estimates"]
    assert np.abs(truths[20] - truths[0]).max() > 0.01
    assert is_drawn_from(truths[20], tables[20] - 0.9 * tables[19])
    counts = dppfit.Samples.from_table
    assert_allclose(estimates[20], dppfit.fit(counts(tables[20])).K, atol=1e-9)
    climbed = dppfit.fit(counts(tables[19]), "newton", start=dppfit.DPP(K=estimates[18]))
    assert_allclose(estimates[19], climbed.K, atol=1e-6)


@needs_libpython
def test_c(tmp_path):
    folder = copy_of("c", tmp_path)
    run(folder, sys.executable, "build.py", "-std=c99", "-Wall", "-Wextra", "-Werror")
    lines = run(folder, "./survey", sys.executable).splitlines()
    counts, K, log_likelihood = (np.array(line.split()[1:], float) for line in lines)
    L = np.array([[2, 1, 0.8], [1, 2, 0.9], [0.8, 0.9, 1.5]])
    assert is_drawn_from(brute_force.marginal_kernel(L), counts)
    expected = dppfit.fit(dppfit.Samples.from_table(counts))
    assert_allclose(K.reshape(3, 3), expected.K, atol=1e-9)
    assert_allclose(log_likelihood, expected.log_likelihood, atol=1e-12)


def test_numba(tmp_path):
    pytest.importorskip("numba")
    example = runpy.run_path(str(copy_of("numba", tmp_path) / "sweep.py"))
    K = brute_force.marginal_kernel(brute_force.random_kernel(4, np.random.default_rng(0)))
    tables, estimates = example["run"]([K / 2, K])
    assert is_drawn_from(K, tables[-1])
    assert not is_drawn_from(K, tables[0])
    assert_allclose(estimates, dppfit.fit_many(tables).K, atol=1e-9)
    with pytest.raises(ValueError, match="sample failed"):
        example["run"]([9 * K])


@needs_libpython
def test_c_refuses_another_version(tmp_path):
    folder = copy_of("c", tmp_path)
    (folder / "dpp_ext" / "embedding").mkdir(parents=True)
    other = re.sub(r"(define DPP_INTERFACE_VERSION) \d+", r"\1 0", HEADER)
    (folder / "dpp_ext" / "embedding" / "dppfit.h").write_text(other)
    run(folder, sys.executable, "build.py", "-I.")
    assert "compiled for version 0" in run(folder, "./survey", sys.executable, succeeds=False)


@needs_libpython
def test_c_compiled_before_the_last_revision_still_runs(tmp_path):
    folder = copy_of("c", tmp_path)
    (folder / "dpp_ext" / "embedding").mkdir(parents=True)
    older = re.sub(r"/\* Revision 1.*?(?=} dpp_api)", "", HEADER, flags=re.S)
    older = re.sub(r"(define DPP_INTERFACE_REVISION) \d+", r"\1 0", older)
    assert "complex_sample" not in older
    (folder / "dpp_ext" / "embedding" / "dppfit.h").write_text(older)
    run(folder, sys.executable, "build.py", "-I.")
    assert len(run(folder, "./survey", sys.executable).splitlines()) == 3


def test_cython_refuses_another_version(cython_folder):
    name = f"interface_version_{table.INTERFACE_VERSION}"
    script = f"from dpp_ext.embedding import kernels; del kernels.__pyx_capi__[{name!r}]"
    script += "; import simulation"
    message = run(cython_folder, sys.executable, "-c", script, succeeds=False)
    assert re.search(f"ImportError: .*{name}", message)


def test_the_header_the_table_and_cython_name_the_same_functions():
    names = re.findall(r"\(\*(\w+)\)\(", HEADER.split("int version;")[1])
    start = foreign._capsule_pointer(table.c_api, foreign._capsule_name(table.c_api))
    _, *pointers = (ctypes.c_void_p * (1 + len(names))).from_address(start)
    assert pointers == [foreign.address(name) for name in names]
    cimported = re.findall(r"^    ([a-z_]+),$", (PUBLIC / "__init__.pxd").read_text(), re.M)
    assert cimported == sorted(names)


def test_the_header_and_python_name_the_same_statuses_and_fields():
    types = re.findall(r"typedef \w+ {(.*?)} dpp_(\w+);", re.sub(r"/\*.*\*/", "", HEADER), re.S)
    bodies = {name: body for body, name in types}
    assert re.findall(r"DPP_(\w+)", bodies["status"]) == [status.name for status in foreign.Status]
    for name in ("data", "fit_options", "fit_result"):
        assert tuple(re.findall(r"(\w+);", bodies[name])) == getattr(foreign, name.upper()).names
