"""Limits on the work that growing a tree takes, so that an edit cannot quietly undo the tuning."""

import numpy as np
import pytest

from tests.backends import CPU
from tests.cases import make_case
from tests.kernels.cuda.count_work import work_of_one_more_tree
from tests.kernels.cuda.workout import name_of
from tests.stub_driver.launching import Work
from tests.trees import assert_same_forest

pytestmark = pytest.mark.only_on("cuda")

# PTX instructions for each row of one more fully grown tree. A warp's instruction counts 32,
# however many lanes are idle. The limits are a little above what `count_work` prints, which varies
# with the toolkit. For sm_90 and CUDA 13.5 it printed:
#   two classes   11,048    46     267    13,582     322
#   100 classes  117,974   544   7,148   160,694   7,069
#   regression    78,508   423   1,387    89,520   1,686
MOST_WORK = {
    "two classes": Work(12_000, 60, 300, 14_500, 360),
    "100 classes": Work(132_000, 650, 7_900, 175_000, 7_800),
    "regression": Work(83_000, 480, 1_550, 97_000, 1_850),
}


@pytest.mark.default_tuning
@pytest.mark.parametrize("job", MOST_WORK)
def test_one_more_tree(backend, stub, job):
    counts = sum(work_of_one_more_tree(job).values())
    assert (counts > 0).all()
    assert (counts <= np.array(MOST_WORK[job])).all(), Work(*counts.round())


def test_a_large_node_reads_the_table_in_one_kernel_only(backend, monkeypatch):
    from gpuforest._kernels.cuda import compiler

    queue, blinded = compiler._queue, set()

    def without_the_table(kernel, blocks, threads, first, *rest, **options):
        name = name_of(kernel)
        if name.startswith("large.") and name != "large.gather_codes":
            blinded.add(name)
            codes = backend.array(np.zeros(first.table.codes.shape, np.int32))
            first = first._replace(table=first.table._replace(codes=codes))
        queue(kernel, blocks, threads, first, *rest, **options)

    monkeypatch.setattr(compiler, "_queue", without_the_table)
    case = make_case(0, "gini", 600, ["constant"] * 6 + ["distinct", "gappy", "few"])
    assert_same_forest(case.fit(backend), case.fit(CPU))
    assert len(blinded) == 4
