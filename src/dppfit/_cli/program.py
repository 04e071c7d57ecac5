"""Chooses the command, and turns whatever goes wrong into one message and an exit status."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from dppfit._runtime.wording import as_flags

# Each module has `add_arguments(parser)` and `run(arguments)`, and is imported only if chosen.
COMMANDS = {
    "fit": ("dppfit._cli.fit", "fit a DPP to a file of sets, and summarise it"),
    "sample": ("dppfit._cli.sample", "draw sets from a saved model"),
    "score": ("dppfit._cli.score", "score a saved model on a file, beside independent items"),
    "regress": ("dppfit._cli.regress", "fit choice among candidates, from their covariates"),
    "example": ("dppfit._cli.example", "write a small data file to try the other commands on"),
    "paper": ("dppfit._cli.paper", "rerun the simulation studies of the paper"),
}
BAD_INPUT = 2
# As a shell reports a program that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
BROKEN_PIPE = 141

_FIRST_STEPS = """\
first steps:
  dppfit example orders.csv
  dppfit fit orders.csv -o model.npz
  dppfit sample model.npz -n 5

`dppfit COMMAND --help` lists a command's options."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"dppfit: error: {message}; see `{self.prog} --help`\n")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print("dppfit", version("dppfit"))
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the terminal cannot show must not cost the user the whole fit.
        sys.stdout.reconfigure(errors="backslashreplace")
    token = as_flags.set(True)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", str(message))
            status = _run(sys.argv[1:] if argv is None else list(argv))
        print(end="", flush=True)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except OSError as error:
        place = "" if error.filename is None else f"{error.filename}: "
        print(f"dppfit: error: {place}{error.strerror or error}", file=sys.stderr)
        return BAD_INPUT
    except (ValueError, TypeError, ImportError, MemoryError) as error:
        _tell("error", str(error) or "there is not enough memory")
        return BAD_INPUT
    finally:
        as_flags.reset(token)
    return status


def _tell(kind: str, message: str) -> None:
    print(f"dppfit: {kind}: {message}", file=sys.stderr)


def _run(words: list[str]) -> int:
    parser = _parser(words[0] if words else None)
    try:
        arguments, extra = parser.parse_known_args(words or ["--help"])
        if extra:
            arguments.parser.error(f"unrecognized arguments: {' '.join(extra)}")
    except SystemExit as stop:
        return int(stop.code or 0)
    return int(arguments.run(arguments) or 0)


def _parser(chosen: str | None) -> _Parser:
    parser = _Parser(
        prog="dppfit",
        description="Fit determinantal point processes (DPPs) to sets, and sample them exactly.",
        epilog=_FIRST_STEPS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in [chosen] if chosen in COMMANDS else COMMANDS:
        module_name, purpose = COMMANDS[name]
        command = commands.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
        )
        if name == chosen:
            module = importlib.import_module(module_name)
            module.add_arguments(command)
            command.set_defaults(run=module.run, parser=command)
    return parser
