"""Run a command, and all its Python children, on the stub driver."""

import argparse
import json
import os
from pathlib import Path

from tests.stub_driver.building import CACHE
from tests.stub_driver.machine import SETTINGS_VARIABLE, Gpu

_FAULTS = {
    "launches": {"launches_left": 0},
    "allocations": {"allocations_left": 0},
    "full": {"taken_bytes": 2**62},
}


def main():
    parser = argparse.ArgumentParser("python -m tests.stub_driver", description=__doc__)
    parser.add_argument("--gpus", type=int, default=1, help="how many GPUs there are")
    parser.add_argument("--memory", type=float, default=Gpu.memory_bytes, help="bytes on each GPU")
    parser.add_argument("--capability", type=int, default=Gpu.capability, help="75 means sm_75")
    parser.add_argument("--fail", choices=_FAULTS, help="what is wrong with the first GPU")
    parser.add_argument("command", nargs="+", help="the command, after --")
    options = parser.parse_args()

    gpus = [{"capability": options.capability, "memory_bytes": int(options.memory)}] * options.gpus
    if options.fail:
        gpus[0] = gpus[0] | _FAULTS[options.fail]
    paths = [str(Path(__file__).parent / "startup"), os.environ.get("PYTHONPATH")]
    os.environ.update(
        {SETTINGS_VARIABLE: json.dumps(gpus)},
        PYTHONPATH=os.pathsep.join(filter(None, paths)),
        CUPY_COMPILE_WITH_PTX="1",
        CUPY_ACCELERATORS="",
        CUPY_CACHE_DIR=str(CACHE / "cupy"),
    )
    os.execvp(options.command[0], options.command)


if __name__ == "__main__":
    main()
