"""Functions of one node or one row at a time, which the cpu and the cuda set both compile."""
