import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from gpuforest.export import to_graphviz
from tests.export.models import one_regression_tree, one_tree

SVG = "{http://www.w3.org/2000/svg}"


def drawn(source):
    """The lines of text that Graphviz draws for each node and edge."""
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz's dot program")
    done = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True)
    return {
        group.find(f"{SVG}title").text: [text.text.strip() for text in group.iter(f"{SVG}text")]
        for group in ElementTree.fromstring(done.stdout).iter(f"{SVG}g")
        if group.get("class") in ("node", "edge")
    }


def test_questions_predictions_and_counts():
    model = one_tree({"wind": [5, 10, 30, None]}, ["calm", "calm", "rough", "rough"])
    assert drawn(to_graphviz(model)) == {
        "0": ["wind <= 20", "calm: 50.0%", "rough: 50.0%", "4 rows"],
        "0->1": ["yes"],
        "1": ["calm: 100%", "2 rows"],
        "0->2": ["no or missing"],
        "2": ["rough: 100%", "2 rows"],
    }


@pytest.mark.parametrize(
    "name",
    [
        'say "hi"',
        "a]]>[b]",
        "]",
        "{a|b}",
        "C:\\New\\",
        r"\N\G\l\\n",
        "<b>x</b>",
        "&lt;&#65;&",
        '"];9[x="',
        "größe 風",
        "a\nb\0c",
    ],
)
def test_names_stay_text(name):
    texts = drawn(to_graphviz(one_tree({name: [name, "z", None]}, [name, "z", "z"])))
    shown = name.replace("\n", r"\n").replace("\0", r"\x00")
    assert len(texts) == 5
    assert texts["0"][0] == f"{shown} = '{shown}'"
    assert f"{shown}: 33.3%" in texts["0"]


def test_very_long_and_empty_names():
    model = one_tree({"n" * 20_000: ["p" * 20_000 + "end", "", None]}, ["", "z", "z"])
    assert "".join(drawn(to_graphviz(model))["0"]).count("pend'") == 1


def test_max_depth_and_colours():
    X = np.arange(4.0)[:, None]
    source = to_graphviz(one_regression_tree(X, [-1e308, -9e307, 9e307, 1e308]), max_depth=1)
    assert set(drawn(source)) == {"0", "1", "2", "0->1", "0->2"}
    assert source.count("dashed") == 2
    assert [part[:7] for part in source.split('fillcolor="')[1:]] == [
        "#ffffff",
        "#89caf0",
        "#eebc4c",
    ]


@pytest.mark.parametrize("n_classes", [1, 12])
def test_each_class_has_a_colour(n_classes):
    source = to_graphviz(one_tree(np.arange(n_classes)[:, None], np.arange(n_classes)))
    assert len({line[-9:] for line in source.splitlines() if "rounded" in line}) == n_classes
    assert len(drawn(source)) == 4 * n_classes - 3
