from gpuforest.benchmarks import report
from gpuforest.benchmarks.compare import Comparison, Row
from gpuforest.benchmarks.contenders import CONTENDERS
from gpuforest.benchmarks.measure import Measurement


def row(name, seconds, loss=0.2):
    return Row(CONTENDERS[name], measurement=Measurement(seconds, seconds, None, None, loss, None))


def comparison(*rows):
    return Comparison("tall", 80, 20, 28, None, 5, None, 1, list(rows))


def cells(markdown, first):
    lines = [line.strip("|").split("|") for line in markdown.splitlines() if line.startswith("|")]
    titles, *body = [[cell.strip() for cell in line] for line in lines]
    return next(dict(zip(titles, line, strict=True)) for line in body if line[0] == first)


def test_ratios_are_against_the_fastest_cpu_peer_cuml_and_sklearn():
    rows = row("sklearn", 8), row("onedal", 4), row("cuml", 2), row("gpuforest-cuda", 0.5, 0.1)
    found = cells(report.section(comparison(*rows)), "gpuforest-cuda")
    assert found["Fit speed vs CPU peers"] == "8.00"
    assert found["Fit speed vs cuML"] == "4.00"
    assert found["Loss vs sklearn"] == "0.500"
    assert "Accuracy" not in found


def test_fastforest_has_a_ratio_of_its_own():
    rows = row("sklearn", 8), row("fastforest", 1, 0.3), row("gpuforest-cpu", 2)
    section = report.section(comparison(*rows))
    assert cells(section, "gpuforest-cpu")["Fit speed vs CPU peers"] == "4.00"
    assert cells(section, "gpuforest-cpu")["Fit speed vs fastforest"] == "0.50"
    assert cells(section, "fastforest")["Loss vs sklearn"] == "1.500"


def test_summary_takes_geometric_means_and_counts_failures():
    failed = Row(CONTENDERS["gpuforest-cpu"], failure="out of memory")
    ours = row("gpuforest-cpu", 4), row("gpuforest-cpu", 1), failed
    comparisons = [comparison(one, row("sklearn", 8)) for one in ours]
    found = cells(report.summary(comparisons), "gpuforest-cpu")
    assert found["Fit speed vs CPU peers"] == "4.00"
    assert found["Worst fit speed"] == "2.00"
    assert found["Tables"] == "2 of 3"
    assert "gpuforest-cpu failed:** out of memory" in report.section(comparisons[-1])
