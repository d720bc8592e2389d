"""A pytest plugin that runs scikit-learn's own tests on gpuforest's estimators.

`nox -s sklearn_suite` loads it. The classes are swapped in and nothing else is adapted.
"""

from collections import Counter
from importlib import import_module

import pytest

import gpuforest
from gpuforest._estimators.base import BaseTrees
from tests.sklearn_suite.known_failures import CHANCE, OUT_OF_SCOPE, known_failure

LEAST_PASSED = 275
"""In test_forest.py."""

_outcomes = {}
_built = []


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Swap the classes only while a test file is imported, so that scikit-learn keeps its own."""
    with pytest.MonkeyPatch.context() as patch:
        for package in map(import_module, ["sklearn.ensemble", "sklearn.tree"]):
            for name in set(gpuforest.__all__) & set(package.__all__):
                patch.setattr(package, name, getattr(gpuforest, name))
        return (yield)


@pytest.fixture(autouse=True)
def _watch_for_our_estimators(monkeypatch):
    """Some tests are of classes that gpuforest lacks. Their passing would prove nothing."""
    store = BaseTrees._store
    _built.clear()
    monkeypatch.setattr(BaseTrees, "_store", lambda *call: (_built.append(True), store(*call))[1])


def pytest_collection_modifyitems(items):
    for item in items:
        if failure := known_failure(item.name):
            is_certain = failure[0] != CHANCE
            item.add_marker(pytest.mark.xfail(reason=": ".join(failure), strict=is_certain))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" and (report.failed or hasattr(report, "wasxfail") or report.passed):
        outcome = "passed" if _built else "not of gpuforest"
        if call.excinfo or report.failed:
            outcome = (known_failure(item.name) or ["not listed"])[0]
        _outcomes.setdefault(item.path.name, Counter())[outcome] += 1
    return report


def _pass_rate(counts):
    left_out = sum(counts[kind] for kind in ("not of gpuforest", *OUT_OF_SCOPE))
    return counts["passed"] / max(1, counts.total() - left_out)


def pytest_terminal_summary(terminalreporter):
    for name, counts in _outcomes.items():
        details = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
        terminalreporter.line(f"{name}: {_pass_rate(counts):.1%} of those in scope ({details})")


def pytest_sessionfinish(session):
    is_whole_run = not session.config.getoption("keyword")
    if is_whole_run and _outcomes.get("test_forest.py", Counter())["passed"] < LEAST_PASSED:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
