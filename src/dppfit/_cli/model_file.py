"""Saved models that remember `--nonempty`, in the archive's comment, which `DPP.load` ignores."""

from __future__ import annotations

import argparse
import os
import shutil
import tempfile
import zipfile

from dppfit._data import atomic_write
from dppfit._models import DPP

_NONEMPTY = b"dppfit: fitted given a nonempty set"


def save_model(model: DPP, nonempty: bool, path: str) -> None:
    if not nonempty:
        model.save(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        draft = os.path.join(folder, "model.npz")
        model.save(draft)
        with zipfile.ZipFile(draft, "a") as archive:
            archive.comment = _NONEMPTY
        with open(draft, "rb") as source, atomic_write(path) as target:
            shutil.copyfileobj(source, target)


def add_model_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model saved by `dppfit fit -o`")
    parser.add_argument(
        "--nonempty",
        action=argparse.BooleanOptionalAction,
        help="whether to take the model given a set that is not empty (default: as it was fitted)",
    )


def read_model_file(arguments: argparse.Namespace) -> tuple[DPP, bool]:
    """The model, and whether it is to be taken given a nonempty set."""
    model = DPP.load(arguments.model)
    if arguments.nonempty is not None:
        return model, arguments.nonempty
    with zipfile.ZipFile(arguments.model) as archive:
        return model, archive.comment == _NONEMPTY
