"""`python -m gpuforest COMMAND`"""

import argparse
from collections.abc import Sequence

from gpuforest import precompile
from gpuforest._kernels.caching import cache_folder
from gpuforest.benchmarks.check import command as check


def _precompile(options: argparse.Namespace) -> int:
    if (folder := cache_folder()) is None:
        raise SystemExit("No cache folder can be written. Set NUMBA_CACHE_DIR to one that can.")
    precompile(only_predict=options.only_predict)
    print(f"The kernels are compiled. New ones are stored in {folder}.")
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m gpuforest")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    check.add_command(commands)
    filling = commands.add_parser("precompile", help="fill the cache of compiled CPU kernels")
    filling.add_argument("--only-predict", action="store_true", help="skip fits and analyses")
    filling.set_defaults(run=_precompile)
    options = parser.parse_args(arguments)
    return options.run(options)


if __name__ == "__main__":
    raise SystemExit(main())
