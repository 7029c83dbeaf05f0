"""Each pass, packing included, as a share of this machine's memory bandwidth and FMA peak.

Usage: python bench/kernels.py
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import perpend
from harness import best_time, duration, problem, shape
from perpend import _core

SHAPES = [(10**6, 10), (10**6, 50), (200_000, 200), (20_000, 1000)]


def peaks() -> tuple[float, float]:
    source = Path(__file__).with_name("peaks.cpp")
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/peaks"
        flags = ["-std=c++20", "-O3", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.run(["c++", *flags, source, "-o", program], check=True)
        output = subprocess.check_output([program, str(_core.default_threads())])
    bandwidth, multiply_adds = map(float, output.split())
    return bandwidth, multiply_adds


def main() -> None:
    bandwidth, multiply_adds = peaks()
    print(f"{bandwidth / 1e9:.1f} GB/s, {multiply_adds / 1e9:.1f} billion multiply-adds a second\n")
    print("| Pass | Shape | Time | Of bandwidth | Of FMA peak |\n|---|---|--:|--:|--:|")
    for n, p in SHAPES:
        estimate = perpend.ols(*problem(n, p, 0))._estimate
        fitted, data = estimate.model.record, estimate.rows.view()
        factoring = _core.ScaledModel(scaling=fitted.scaling)
        triangle = (p + 1) * (p + 2) / 2
        # The multiply-adds of a row. A compensated product holds three, besides six additions.
        for title, request, model, count in [
            ("Gram", _core.GramPass(), factoring, triangle + p + 2),
            ("Householder", _core.TrianglePass(), factoring, 2 * (triangle + p + 1)),
            ("Refinement", _core.GradientPass(), fitted, 6 * (p + 1)),
            ("Whitening", _core.WhitenedPass(), fitted, 2 * triangle),
        ]:
            seconds = best_time(partial(_core.run_pass, request, model, data, 0))
            shares = 8 * n * (p + 1) / seconds / bandwidth, n * count / seconds / multiply_adds
            cells = [title, shape(n, p), duration(seconds), *(f"{share:.0%}" for share in shares)]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
