"""Run the code of manual pages and examples, with no window and with warnings as errors.

They share one process, so that the kernels load once. A page's Python blocks run in order, in a
namespace of their own. A `text` block straight after one must be what that block prints.
"""

import argparse
import contextlib
import io
import re
import runpy
import time
import warnings
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent
SAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


def run_page(page: Path) -> list[str]:
    """Returns the pictures that the page shows."""
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for sample in SAMPLE.finditer(text):
        code, expected = sample.groups()
        padding = "\n" * text.count("\n", 0, sample.start(1))  # A traceback then names the line.
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(padding + code, page, "exec"), namespace)
        if expected is not None and output.getvalue().rstrip() != expected.rstrip():
            raise SystemExit(f"{page} shows:\n{expected}But its code prints:\n{output.getvalue()}")
    return re.findall(r"\]\((images/.*?)\)", text)


def run_example(script: Path) -> list[str]:
    runpy.run_path(str(script), run_name="__main__")
    return [f"images/{script.stem}.png"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="pages (.md) and examples (.py)")
    parser.add_argument("--draw", action="store_true", help="save the figures in docs/images")
    arguments = parser.parse_args()

    pyplot.switch_backend("agg")
    for file in arguments.files:
        began = time.perf_counter()
        with warnings.catch_warnings(action="error"):
            warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
            # Older releases of shap get this from matplotlib, as they are imported.
            warnings.filterwarnings("ignore", category=PendingDeprecationWarning, module="shap")
            pictures = run_page(file) if file.suffix == ".md" else run_example(file)
            if figures := pyplot.get_fignums():
                for number, picture in zip(figures, pictures, strict=True):
                    target = DOCS / picture if arguments.draw else io.BytesIO()
                    pyplot.figure(number).savefig(target, dpi=90)
        pyplot.close("all")
        print(f"--- {file} ran in {time.perf_counter() - began:.1f} s", flush=True)


if __name__ == "__main__":
    main()
