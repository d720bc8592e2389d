"""The kinds of option that the command lines share."""

import argparse
import math
from pathlib import Path
from typing import Any


class Options:
    """Adds options to a parser, with one method for each kind of value."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        parser.formatter_class = argparse.RawDescriptionHelpFormatter
        self.add = parser.add_argument

    def flag(self, name: str, text: str) -> None:
        self.add(name, action="store_true", help=text)

    def names(self, name: str, text: str, choices: Any = None) -> None:
        self.add(name, nargs="+", metavar="NAME", choices=choices, help=text)

    def positive(self, name: str, text: str, default: Any = None, unit: str = "N") -> None:
        """A whole number, unless it has a `unit`."""

        def number(given: str) -> float:
            if not 0 < (value := int(given) if unit == "N" else float(given)) < math.inf:
                raise argparse.ArgumentTypeError(f"must be positive, not {given}")
            return value

        self.add(name, type=number, default=default, metavar=unit, help=text)

    def output_file(self, name: str, text: str, default: str | None = None) -> None:
        self.add(name, type=_output_file, default=default, metavar="PATH", help=text)


def _output_file(text: str) -> Path:
    path = Path(text)
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{path} is a folder")
    return path
