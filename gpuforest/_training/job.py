"""What all the batches of one fit share."""

from typing import NamedTuple

from gpuforest._arrays import Array
from gpuforest._kernels.contract import EncodedTable, Kernels
from gpuforest._training.recipe import Recipe
from gpuforest._training.task import Task


class Job(NamedTuple):
    kernels: Kernels
    table: EncodedTable
    task: Task
    recipe: Recipe
    has_missing: Array = None
    """bool: whether each column has a missing value. None if no categorical column has one."""
