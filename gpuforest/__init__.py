"""Random forests that grow the same trees on a GPU and on a CPU."""

__version__ = "0.1.0"
