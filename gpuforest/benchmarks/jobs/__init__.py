"""Work other than a plain fit, timed beside its peers in one process.

A job is a function of the scale and the number of threads that yields `Benchmark`s.
"""

from gpuforest.benchmarks.jobs.analyses import partial_dependence, permutation, proximity, shap
from gpuforest.benchmarks.jobs.fitting import dask, frames, out_of_bag, scaling, shapes
from gpuforest.benchmarks.jobs.processes import startup
from gpuforest.benchmarks.jobs.using import held_out, predict, quantiles, serving, storage

_ANALYSES = partial_dependence, permutation, proximity, shap
_FITS = dask, frames, out_of_bag, scaling, shapes, startup
_USES = held_out, predict, quantiles, serving, storage
JOBS = {job.__name__: job for job in (*_FITS, *_USES, *_ANALYSES)}
