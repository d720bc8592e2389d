"""Three ways to move data through the same rules: portable, cpu and cuda."""

import numpy as np

# glibc returns each batch's arrays to the system, until a block this large has been freed once.
# The next batch would then take a page fault on every page, which is up to a third of a small fit.
np.empty(2**25 - 2**16, np.uint8)
