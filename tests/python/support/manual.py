"""Runs the examples of the manual. As a script, it renews the output and the plots that they show.

A `text` block that directly follows an example holds what that prints. A figure that an example
saves as name.png is kept as docs/images/name.png, with a record of what it draws.
"""

import contextlib
import io
import json
import re
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[3]
IMAGES = ROOT / "docs" / "images"
#: The pages whose output and plots are exactly those of their examples.
SHOWN = [ROOT / "README.md", ROOT / "docs" / "tutorial.md", ROOT / "docs" / "recipes.md"]
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```(?:\n\n```text\n(?P<output>.*?)^```)?", re.DOTALL | re.MULTILINE
)


def run_examples(page, folder):
    """Run a page in an empty folder. Return each example with what it printed, and the figures."""
    matplotlib.use("Agg")
    shutil.copytree(ROOT / "docs" / "data", Path(folder, "docs", "data"))
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    printed, figures, save = [], {}, Figure.savefig

    def record(figure, name, **options):
        if str(name).endswith(".png"):
            figures[name] = figure
        save(figure, name, **options)

    with contextlib.chdir(folder), mock.patch.object(Figure, "savefig", record):
        for example in EXAMPLE.finditer(text):
            lines_before = "\n" * text.count("\n", 0, example.start("code"))
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(compile(lines_before + example["code"], page, "exec"), namespace)
            printed.append((example, output.getvalue()))
    pyplot.close("all")
    return printed, figures


def drawn(figure):
    """The words of a plot and the centres of its marks, which no font or version changes."""
    (ax,) = figure.axes
    marks = [line.get_xydata() for line in ax.lines]
    marks += [each.get_offsets() for each in ax.collections]
    words = [ax.get_title("left"), ax.get_xlabel(), ax.get_ylabel()]
    centres = [np.nanmean(np.asarray(mark), axis=0) for mark in marks if len(mark)]
    return {"words": words, "numbers": np.concatenate([*centres, ax.dataLim.extents]).tolist()}


def renew(page):
    with tempfile.TemporaryDirectory() as folder:
        printed, figures = run_examples(page, folder)
    text = page.read_text(encoding="utf-8")
    for example, output in reversed(printed):
        if example["output"] is not None:
            text = text[: example.start("output")] + output + text[example.end("output") :]
    page.write_text(text, encoding="utf-8", newline="\n")
    for name, figure in figures.items():
        figure.savefig(IMAGES / name, dpi=90, metadata={"Drawn": json.dumps(drawn(figure))})


if __name__ == "__main__":
    for shown in SHOWN:
        renew(shown)
