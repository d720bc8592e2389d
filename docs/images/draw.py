"""Redraw the pictures of plots.md with that page's own code: `python docs/images/draw.py`."""

import re
from pathlib import Path

from matplotlib import pyplot

docs = Path(__file__).parents[1]
page = (docs / "plots.md").read_text(encoding="utf-8")
exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
paths = re.findall(r"\]\((images/.*?)\)", page)
for number, path in zip(pyplot.get_fignums(), paths, strict=True):
    pyplot.figure(number).savefig(docs / path, dpi=90)
