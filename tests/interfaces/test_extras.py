import importlib
import subprocess
import sys

import pytest

HEAVY = (
    *("matplotlib", "sklearn", "pandas", "tqdm", "rustworkx", "argparse"),
    *("scipy.sparse", "scipy.stats", "scipy.optimize", "scipy.special"),
)


def test_import_loads_nothing_heavy():
    code = (
        "import sys, scipy.linalg; before = set(sys.modules); import dppfit;"
        "print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "dppfit" in loaded
    assert not set(HEAVY).intersection(loaded)


@pytest.mark.parametrize(("extra", "package"), [("plot", "matplotlib"), ("sklearn", "sklearn")])
def test_a_missing_extra_is_named(monkeypatch, extra, package):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"dppfit.{extra}", raising=False)
    with pytest.raises(ImportError, match=rf"dppfit\[{extra}\]"):
        importlib.import_module(f"dppfit.{extra}")
