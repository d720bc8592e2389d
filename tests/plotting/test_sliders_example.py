import runpy
from pathlib import Path

import numpy as np
import pytest

from gpuforest import RandomForestRegressor

EXAMPLE = Path(__file__).parents[2] / "examples" / "sliders.py"


def click(slider, value):
    from matplotlib.backend_bases import MouseEvent

    canvas = slider.ax.figure.canvas
    for name in ("button_press_event", "button_release_event"):
        event = MouseEvent(name, canvas, *slider.ax.transData.transform((value, 0.5)), button=1)
        canvas.callbacks.process(name, event)


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_curve_follows_the_mouse():
    example = runpy.run_path(str(EXAMPLE))
    for slider, value, trees, depth in [("trees", 3, 3, 4), ("depth", 9, 3, 9)]:
        click(example[slider], value)
        model = RandomForestRegressor(trees, max_depth=depth, random_state=0)
        expected = model.fit(example["X"], example["y"]).predict(example["grid"])
        np.testing.assert_array_equal(example["curve"].get_ydata(), expected)
