"""Imports run one way."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = [
    "_typing", "_extras", "_lazy", "_checks", "_threads", "_distribute", "_progress", "_config",
    "_data", "_likelihood", "_sampling", "_models", "_alignment", "_diagnostics", "_estimation",
    "_inference", "_results", "_fit", "_fit_many", "_evaluate", "_studies", "plot", "sklearn",
    "_cli", "__main__", "__init__",
]  # fmt: skip


def test_a_layer_imports_only_those_before_it():
    package = ROOT / "src" / "dppfit"
    for path in package.rglob("*.py"):
        layer = path.relative_to(package).parts[0].removesuffix(".py")
        source = path.read_text(encoding="utf-8")
        for imported in re.findall(r"^\s*(?:from|import) dppfit\.(\w+)", source, re.M):
            assert LAYERS.index(imported) <= LAYERS.index(layer), f"{path} imports {imported}"


def test_the_kernels_never_import_the_python_package():
    sources = list((ROOT / "dpp_ext").rglob("*.p[xy]*"))
    assert sources
    for path in sources:
        if path.suffix != ".pyc":
            assert not re.search(r"(from|import) dppfit", path.read_text(encoding="utf-8")), path
