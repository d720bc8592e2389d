"""What all the batches of one fit share."""

from typing import NamedTuple

from gpuforest._kernels.contract import Kernels, Table
from gpuforest._training.recipe import Recipe
from gpuforest._training.task import Task


class Job(NamedTuple):
    kernels: Kernels
    table: Table
    task: Task
    recipe: Recipe
