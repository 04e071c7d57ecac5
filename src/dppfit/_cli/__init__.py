"""The `dppfit` command."""

from dppfit._cli.program import main

__all__ = ["main"]
