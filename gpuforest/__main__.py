"""`python -m gpuforest COMMAND`"""

import argparse
from collections.abc import Sequence

from gpuforest.benchmarks.check import command as check


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m gpuforest")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    check.add_command(commands)
    options = parser.parse_args(arguments)
    return options.run(options)


if __name__ == "__main__":
    raise SystemExit(main())
