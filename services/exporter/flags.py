"""The parser that both programs of the pod start from."""

from __future__ import annotations

from argparse import ArgumentParser, HelpFormatter
from functools import partial


def new_parser(description: str | None, prog: str | None = None) -> ArgumentParser:
    # Without a width, argparse loads shutil to ask for the terminal's, and three compression libraries stay in memory.
    return ArgumentParser(prog, description=description, formatter_class=partial(HelpFormatter, width=100))
