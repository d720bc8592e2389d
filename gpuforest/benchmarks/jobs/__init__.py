"""Work other than a plain fit, timed beside its peers in one process.

A job is a function of the scale and the number of threads that yields `Benchmark`s.
"""

from gpuforest.benchmarks.jobs import analyses, fitting, using

JOBS = {job.__name__: job for module in (analyses, fitting, using) for job in module.JOBS}
