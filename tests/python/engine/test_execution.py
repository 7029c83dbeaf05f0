"""Threads, layouts, memory and interruption change nothing in a result."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import perpend
from perpend import _core

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run_python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def problem(n, p):
    rng = np.random.default_rng([n, p])
    X = rng.normal(3, 1, (n, p)).astype(np.float32).astype(float)
    return X, X @ rng.normal(size=p) + rng.normal(size=n), rng.uniform(0, 2, n)


def bits(X, y, weights, **options):
    fit = perpend.ols(X, y, weights=weights, **options)
    members = (fit.coef, fit.se, fit.residuals, fit.leverage, fit.with_cov("HC3").se, [fit.loglik])
    return np.concatenate(members).tobytes()


def layouts(X, folder):
    n, p = X.shape
    yield np.asfortranarray(X)
    yield X.astype(np.float32)
    yield np.asfortranarray(X, np.float32)
    yield np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3]
    yield X[::-1, ::-1].copy()[::-1, ::-1]
    yield X.astype(">f8")
    records = np.zeros((n, p), [("pad", "u1"), ("value", "f8")])
    records["value"] = X
    yield records["value"]
    yield {f"x{j}": X[:, j].copy() for j in range(p)}
    np.save(folder / "X.npy", X)
    yield np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize(("n", "p"), [(19, 3), (50_003, 9), (3001, 70)])
@pytest.mark.parametrize("method", ["auto", "qr"])
def test_results_are_bit_identical_across_threads_and_layouts(
    n, p, method, instruction_set, tmp_path
):
    X, y, weights = problem(n, p)
    expected = bits(X, y, weights, method=method, threads=1)
    for threads in (2, 3, 7):
        assert bits(X, y, weights, method=method, threads=threads) == expected
    for layout in layouts(X, tmp_path):
        assert bits(layout, y, weights, method=method) == expected


def test_a_factor_that_threads_share_gives_the_same_bits():
    rng = np.random.default_rng(0)
    X, coef = rng.integers(9, size=(1500, 1100)).astype(float), rng.integers(1, 9, 1100)
    alone, shared = (perpend.ols(X, X @ coef + 3, threads=count) for count in (1, 3))
    assert np.array_equal(alone.coef, [3, *coef])
    assert np.array_equal(shared.coef, alone.coef)
    y = rng.normal(size=len(X))
    alone, shared = (perpend.ols(X, y, threads=count) for count in (1, 3))
    assert np.array_equal([alone.coef, alone.se], [shared.coef, shared.se])
    assert alone.r2 == shared.r2


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2"])
def test_every_number_type_reads_as_its_float64(dtype):
    X, y, weights = problem(50, 3)
    typed = (X * 20 - 60).astype(np.int64).astype(dtype) if dtype != "?" else X > 3
    assert bits(typed, y, weights) == bits(typed.astype(float), y, weights)


def test_dropping_rows_equals_never_having_them():
    X, y, weights = problem(5000, 9)
    X[::7, 2] = y[::11] = np.nan
    complete = ~np.isnan(X[:, 2] + y)
    fit = perpend.ols(X, y, weights=weights, missing="drop")
    clean = perpend.ols(X[complete], y[complete], weights=weights[complete])
    assert fit.se.tobytes() == clean.se.tobytes()
    assert fit.dropped_rows.tolist() == np.flatnonzero(~complete).tolist()
    assert np.isnan(fit.residuals[~complete]).all()
    assert fit.residuals[complete].tobytes() == clean.residuals.tobytes()


def test_a_pickle_works_on_another_instruction_set(instruction_set):
    X, y, _ = problem(1003, 9)
    fit = perpend.ols(X[::-1], y[::-1])
    stored, residuals = pickle.dumps(fit), fit.residuals
    _core.use_instruction_set(_core.instruction_sets()[0])
    np.testing.assert_allclose(pickle.loads(stored).residuals, residuals, rtol=1e-15)


def test_results_are_immutable_also_after_a_pickle():
    X, y, _ = problem(30, 3)
    for result in (perpend.ols(X, y), perpend.solve(X, y), perpend.solve(X, np.c_[y, y])):
        for each in (result, pickle.loads(pickle.dumps(result))):
            with pytest.raises(AttributeError, match="immutable"):
                each.coef = None
            for values in (each.coef, each.residuals):
                with pytest.raises(ValueError, match="read-only"):
                    values[0] = 1


def fit_seeded(seed):
    return bits(*problem(40_000, 5 + seed % 3))


def test_many_python_threads_fit_at_once():
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(fit_seeded, range(12))) == [fit_seeded(seed) for seed in range(3)] * 4


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", multiprocessing.get_all_start_methods())
def test_a_child_process_can_fit(start):
    expected = fit_seeded(0)
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert pool.apply_async(fit_seeded, [0]).get(60) == expected


@pytest.mark.parametrize("method", ["auto", "qr"])
def test_ctrl_c_stops_a_fit_that_would_take_hours(method):
    # Overlapping rows give a huge design in little memory. The fit also has to release the GIL,
    # or the timer could not fire.
    outcome = run_python(f"""
        import faulthandler, signal, threading, numpy as np, perpend
        values = np.random.default_rng(0).normal(size=20_000_000)
        X = np.lib.stride_tricks.sliding_window_view(values, 3000)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        faulthandler.dump_traceback_later(60, exit=True)
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        try:
            perpend.ols(X, values[: len(X)], method={method!r})
        except KeyboardInterrupt:
            print(perpend.solve([1, 2], [2, 4]).coef)
    """)
    assert outcome == "[2.]"


@pytest.mark.parametrize("rows", [2_000, 2_000_000])
def test_python_exits_cleanly_while_a_daemon_thread_fits(rows):
    outcome = run_python(f"""
        import threading, time, numpy as np, perpend
        values = np.random.default_rng(0).normal(size={rows})
        X = np.lib.stride_tricks.sliding_window_view(values, 300)
        def fit_forever():
            while True:
                perpend.solve(X, values[: len(X)])
        class SlowToDie:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)
        lingering = SlowToDie()
        threading.Thread(target=fit_forever, daemon=True).start()
        time.sleep(0.1)
        print("done")
    """)
    assert outcome == "done"


@linux_only
@pytest.mark.parametrize("layout", ["X", "X.T.copy().T", "X[:, ::2]", "X.astype('f4')"])
def test_extra_memory_is_under_three_vectors(layout):
    extra = run_python(f"""
        import re, numpy as np, perpend
        def status(name):
            return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        X = np.random.default_rng(0).random((1_000_000, 20))
        X, y = {layout}, X[:, 0] ** 2
        open("/proc/self/clear_refs", "w").write("5")
        before = status("VmRSS")
        fit = perpend.ols(X, y, weights=y)
        fit.se, fit.residuals
        print((status("VmHWM") - before) / y.nbytes)
    """)
    assert 0.5 < float(extra) < 3


@linux_only
def test_running_out_of_memory_is_an_error_that_the_process_survives():
    outcome = run_python("""
        import resource, numpy as np, perpend
        X = np.lib.stride_tricks.sliding_window_view(np.arange(24_000.0), 9_000)
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 2**28, resource.RLIM_INFINITY))
        try:
            perpend.ols(X, X[:, 0])
        except MemoryError:
            print(perpend.solve([1, 2], [2, 4]).coef)
    """)
    assert outcome == "[2.]"


def test_a_very_wide_design_needs_no_square_of_its_width():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 60_000)), rng.normal(size=12)
    np.testing.assert_allclose(X @ perpend.solve(X, y).coef, y, rtol=1e-12)


def test_the_environment_sets_threads_and_kernels():
    code = "from perpend import _core as c; print(c.default_threads(), c.instruction_set())"
    slowest = _core.instruction_sets()[0]
    assert run_python(code, OMP_NUM_THREADS="1", PERPEND_INSTRUCTION_SET=slowest) == f"1 {slowest}"


def test_the_array_path_imports_only_numpy():
    loaded = run_python("""
        import sys, perpend
        perpend.ols([1, 2, 4], [1, 3, 2]).se
        heavy = ("pandas", "formulaic", "scipy", "narwhals", "jinja2")
        print([name for name in heavy if name in sys.modules])
    """)
    assert loaded == "[]"


@pytest.mark.parametrize(
    ("option", "error"),
    [
        ({"method": "lu"}, perpend.InputError),
        ({"collinear": "keep"}, perpend.InputError),
        ({"missing": "skip"}, perpend.InputError),
        ({"weight_kind": "frequency"}, perpend.InputError),
        ({"weight_kind": "frequency", "weights": [1, 1.5, 1]}, perpend.InputError),
        ({"cov": "HC4"}, perpend.InputError),
        ({"cov": "HC3", "sigma": 1}, perpend.InputError),
        ({"sigma": 0}, perpend.InputError),
        ({"rank_tol": float("nan")}, perpend.InputError),
        ({"threads": 0}, perpend.InputError),
        ({"threads": 1.5}, TypeError),
        ({"cov": [1, 2, 3]}, TypeError),
        ({"constraints": 3}, TypeError),
        ({"wieghts": [1, 1, 1]}, TypeError),
    ],
)
def test_a_bad_option_is_named(option, error):
    with pytest.raises(error, match=next(iter(option)).split("_")[0]):
        perpend.ols([1, 2, 4], [1, 3, 2], **option)
