"""What an installation holds, and what the project declares."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib import metadata, resources
from pathlib import Path

import pytest

import dppfit
from dpp_ext.simd import cpu

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PUBLIC = {"__init__.pxd", "embedding/kernels.pxd", "embedding/types.pxd", "embedding/dppfit.h"}


def installed_files():
    """The paths in dpp_ext, wherever pytest was started."""
    recorded = {str(file) for file in metadata.files("dppfit") if file.parts[0] == "dpp_ext"}
    if not recorded:
        pytest.skip("an editable installation records no files")
    return {path.removeprefix("dpp_ext/") for path in recorded}


def sources(*patterns):
    package = ROOT / "dpp_ext"
    return {str(path.relative_to(package)) for p in patterns for path in package.rglob(p)}


def test_every_module_and_stub_is_installed_and_no_private_declaration():
    files = installed_files()
    assert sources("*.py", "*.pyi", "py.typed") <= files
    assert sources("*.pxd", "*.pyx", "*.h") & files == PUBLIC


def test_the_public_declarations_need_no_private_one():
    for name in PUBLIC:
        for module in re.findall(r"from dpp_ext\.(\S+)", (ROOT / "dpp_ext" / name).read_text()):
            assert module.replace(".", "/") + ".pxd" in PUBLIC


def test_the_package_is_marked_as_typed():
    assert resources.files("dppfit").joinpath("py.typed").is_file()


def test_python_runs_from_the_root_of_the_checkout():
    script = "import dppfit, dpp_ext.embedding.table; print(dppfit.fit([[0], []]).K[0, 0].round(6))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "0.5\n"


def test_the_version_is_the_projects():
    assert dppfit.__version__ == PROJECT["version"]


def test_show_config(capsys):
    dppfit.show_config()
    lines = dict(line.split(":", 1) for line in capsys.readouterr().out.splitlines())
    assert lines["SIMD"].strip() == cpu.variant
    assert lines["BLAS"].strip()
    assert int(lines["threads"]) == dppfit.show_config("dicts")["threads"] >= 1
    with pytest.raises(ValueError, match="mode must be"):
        dppfit.show_config("json")


def declared(*extras):
    lists = [PROJECT["dependencies"], *(PROJECT["optional-dependencies"][e] for e in extras)]
    names = {re.match(r"[\w-]+", requirement)[0] for each in lists for requirement in each}
    return {{"scikit-learn": "sklearn"}.get(name, name) for name in names} | {"dppfit", "dpp_ext"}


def imported(*folders):
    """The outside packages that the files in these folders import."""
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    names = set()
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_bytes()))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module)
    own = {path.stem for path in paths} | {path.parent.name for path in paths}
    return {name.split(".")[0].lower() for name in names} - own - sys.stdlib_module_names


def test_every_import_is_declared():
    # dask[distributed] brings `distributed`. The library names pandas only in annotations.
    assert imported("src", "dpp_ext") <= declared("plot", "sklearn") | {"pandas"}
    assert imported("tests", "docs") <= declared("plot", "sklearn", "test") | {"distributed"}
