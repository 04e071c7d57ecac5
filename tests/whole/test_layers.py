"""Imports run one way."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = [
    "_typing", "_runtime", "_checks", "_data", "_likelihood", "_linalg", "_sampling", "_kernels",
    "_models", "_alignment", "_diagnostics", "_fitting", "_families", "_paper.estimators",
    "_estimation", "_inference", "_results", "_fit", "_fit_many", "_evaluate", "_compare",
    "_rerank", "_regress", "_paper", "plot", "sklearn", "_cli", "__main__", "__init__",
]  # fmt: skip


def layer_of(module):
    return next(i for i, layer in enumerate(LAYERS) if f"{module}.".startswith(f"{layer}."))


def test_a_layer_imports_only_those_before_it():
    package = ROOT / "src" / "dppfit"
    for path in package.rglob("*.py"):
        own = layer_of(".".join(path.relative_to(package).with_suffix("").parts))
        source = path.read_text(encoding="utf-8")
        for module, name in re.findall(r"^\s*from dppfit\.([\w.]+) import (\w*)", source, re.M):
            assert layer_of(f"{module}.{name}") <= own, f"{path} imports {module}"


def test_the_kernels_never_import_the_python_package():
    sources = list((ROOT / "dpp_ext").rglob("*.p[xy]*"))
    assert sources
    for path in sources:
        if path.suffix != ".pyc":
            assert not re.search(r"(from|import) dppfit", path.read_text(encoding="utf-8")), path
