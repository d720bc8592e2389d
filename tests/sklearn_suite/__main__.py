"""Run the installed scikit-learn's tests of its forests. Arguments go to pytest."""

import sys
from pathlib import Path

import pytest
import sklearn

FILES = [
    "ensemble/tests/test_forest.py",
    "ensemble/tests/test_iforest.py",
    "tree/tests/test_monotonic_tree.py",
]

root = Path(sklearn.__file__).parent
options = ["-p", "tests.sklearn_suite.plugin", "-p", "no:cacheprovider", f"--rootdir={root}"]
sys.exit(pytest.main([*options, *(str(root / file) for file in FILES), *sys.argv[1:]]))
