# Every target sets up what it needs, in .venv and build/.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# Commands are called by their paths, since make 3.81 looks them up in the PATH that it started with.
# This one is for the programs that they start in turn, such as ninja.
export PATH := $(BIN):$(PATH)

SOURCES := pyproject.toml CMakeLists.txt \
	$(shell find cpp python -name __pycache__ -prune -o -type f -print)
CPP_FILES := $(shell find bench cpp tests/cpp -name '*.cpp' -o -name '*.h')
SITE_PACKAGES = $(shell $(BIN)/python -c "import sysconfig; print(sysconfig.get_path('purelib'))")
# The environment's packages bring pybind11, and Eigen where the system has none.
CONFIGURE = $(BIN)/cmake -S . -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_PREFIX_PATH=$(SITE_PACKAGES)

.PHONY: demo test test-cpp test-python test-oldest test-windows wheel-windows sanitize lint tidy \
	check-package docs bench bench-factorizations googletest clean

demo: $(VENV)/.perpend
	$(BIN)/perpend demo

test: test-cpp test-python

test-cpp: $(VENV)/.group-test googletest
	$(CONFIGURE) -B build/cpp -DPERPEND_TESTS=ON
	$(BIN)/cmake --build build/cpp
	$(BIN)/ctest --test-dir build/cpp --output-on-failure --no-tests=error --progress

test-python: $(VENV)/.extras $(VENV)/.group-test
	$(BIN)/pytest -q -n auto --maxprocesses 4

test-oldest:
	$(PYTHON) -m venv --clear build/oldest
	.ci/test-oldest build/oldest

wheel-windows: $(VENV)/.group-test
	.ci/wheel-windows

test-windows: wheel-windows
	.ci/test-windows

sanitize: sanitize-address+undefined sanitize-thread

comma := ,
sanitize-%: $(VENV)/.group-test googletest
	$(CONFIGURE) -B build/$* -DPERPEND_TESTS=ON -DPERPEND_SANITIZE=$(subst +,$(comma),$*) \
		-DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG="-O1 -g1"
	$(BIN)/cmake --build build/$*
	$(BIN)/ctest --test-dir build/$* --output-on-failure --no-tests=error --progress

lint: $(VENV)/.extras $(VENV)/.group-test $(VENV)/.group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)

tidy: $(VENV)/.group-test $(VENV)/.group-lint googletest
	$(CONFIGURE) -B build/tidy -DPERPEND_PYTHON=ON -DPERPEND_TESTS=ON \
		-DPython_EXECUTABLE=$(BIN)/python -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
	find cpp/src cpp/bindings tests/cpp -name '*.cpp' \
		| xargs -n 1 -P "$$(getconf _NPROCESSORS_ONLN)" $(BIN)/clang-tidy --quiet -p build/tidy

check-package: $(VENV)/.group-test test-cpp
	.ci/check-package

docs: $(VENV)/.extras
	$(BIN)/python -P tests/python/support/manual.py

bench: $(VENV)/.extras $(VENV)/.group-test $(VENV)/.group-bench
	$(BIN)/python bench/run.py $(ARGS)

bench-factorizations: $(VENV)/.group-test googletest
	$(CONFIGURE) -B build/cpp -DPERPEND_TESTS=ON
	$(BIN)/cmake --build build/cpp --target factorizations
	build/cpp/factorizations

# CMake downloads GoogleTest unless the system has it. Where it cannot, Debian's package serves.
googletest:
	@test -d /usr/include/gtest || ! command -v apt-get >/dev/null \
		|| timeout 20 git ls-remote https://github.com/google/googletest.git HEAD >/dev/null 2>&1 \
		|| { apt-get update -qq && apt-get install -y -qq libgtest-dev; }

clean:
	rm -rf build $(VENV)

$(VENV)/.ready:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "pip>=25.1"
	touch $@

$(VENV)/.perpend: $(VENV)/.ready $(SOURCES)
	$(BIN)/python -m pip install -q .
	touch $@

$(VENV)/.extras: $(VENV)/.ready $(SOURCES)
	$(BIN)/python -m pip install -q ".[all]"
	touch $@ $(VENV)/.perpend

$(VENV)/.group-%: $(VENV)/.ready pyproject.toml
	$(BIN)/python -m pip install -q --group $*
	touch $@
