"""Python runs this as it starts, in each process that has this folder on its PYTHONPATH."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[3]))
from tests.stub_driver.adapters import AdaptingFinder

del sys.path[0]
sys.meta_path.insert(0, AdaptingFinder())
