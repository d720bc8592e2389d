"""Array libraries, devices and threads. Nothing here knows about forests."""

from typing import Any, TypeAlias

Array: TypeAlias = Any
"""An array of any library. The rules also take plain numbers in its place."""
