"""The calls of CUDA's driver (`cu...`) and runtime (`cuda...`) that the stub answers.

A function lists its C parameters as far as the last one that it uses.
"""

from tests.stub_driver.api import devices, kernels, memory, streams

__all__ = ["devices", "kernels", "memory", "streams"]
