"""Input past a limit is refused before it can use much memory or processor time."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SCRIPT = """
import resource, sys, numpy as np, perpend
x = np.arange(200_000.0)
data = {"y": np.sin(x), "x": x} | {f"v{j}": x for j in range(40)}
every = " + ".join(f"v{j}" for j in range(40))
fit = perpend.ols("y ~ center(x)", data)
fit.p
with open("huge.json", "wb") as file:
    file.truncate(2**31)

size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
used = sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
resource.setrlimit(resource.RLIMIT_AS, (size + 2**29, resource.RLIM_INFINITY))
resource.setrlimit(resource.RLIMIT_CPU, (int(used) + 20, resource.RLIM_INFINITY))
for call in sys.argv[1:]:
    try:
        eval(call)
    except perpend.InputError as error:
        print(str(error).replace("\\n", " "))
    else:
        print("accepted")
"""

CALLS = {
    "perpend.ols(np.broadcast_to(1.0, (30_000, 30_000)), x[:30_000])": "20,000",
    "perpend.ols('y ~ C(x)', data)": "C(x)",
    "perpend.ols('y ~ bs(x, df=10**9)', data)": "bs(",
    "perpend.ols(f'y ~ ({every})**40', data)": "terms",
    "perpend.ols('y ~ x' + ' + x' * 100_000, data)": "100,000",
    "perpend.load('huge.json')": "1,073,741,824",
    "fit.test('Intercept + ' * 100_000 + '1')": "1,000,000",
    "fit.hat.toarray()": "10,000",
    "fit.with_cov(perpend.HAC(10**6))": "10000",
    "fit.cross_validate(5000)": "1,000",
}


def run_capped(calls, folder) -> list[str]:
    command = [sys.executable, "-c", SCRIPT, *calls]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_input_past_each_limit_is_refused_under_a_cap(tmp_path):
    for (call, expected), message in zip(CALLS.items(), run_capped(CALLS, tmp_path), strict=True):
        assert expected in message, call


def test_work_below_the_limits_stays_under_the_cap(tmp_path):
    def fit(n_rows, n_columns):
        design = f"np.random.default_rng(0).normal(size=({n_rows}, {n_columns}))"
        return f"perpend.ols({design}, x[:{n_rows}], collinear='min_norm')"

    calls = [f"{fit(1500, 400)}.cross_validate(1000)"]
    calls += [f"[*map({fit(100, 19_999)}.anova, (1, 2, 3))]"]
    calls += [f"{fit(20, 10_000)}.condition_indices()"]
    assert run_capped(calls, tmp_path) == ["accepted"] * len(calls)
