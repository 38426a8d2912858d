# Each target installs what it lacks on Debian 12, with sudo when not root. `build`, `demo` and
# `test-cpu` also work with Homebrew or conda-forge: see .ci/configure.
#
#   make build     build/bin/ingot, and the runtime library in build/lib
#   make demo      compiles and runs a small model
#   make check     the quickest tests, and the formatters: for after each edit
#   make test-cpu  the C++ tests that need only this machine's processor
#   make test      the linters and all quick tests
#   make lint      the linters alone
#   make format    formats the C++ and the Python
#   make install   under PREFIX
#
# The files */*.mk and tests/*/*.mk add releases, benchmarks and long suites. PYTHON names an
# interpreter that has tests/requirements.txt; by default one is set up in build/venv.

TEST_PACKAGES := llvm-22 pkgconf qemu-user qemu-system-arm qemu-system-misc
LINT_PACKAGES := clang-format-22 clang-tidy-22 shellcheck

JOBS ?= $(shell nproc 2>/dev/null || sysctl -n hw.ncpu)
PREFIX ?= /usr/local
PYTHON ?= build/venv/bin/python
export JOBS
export PATH := $(CURDIR)/build/conda/bin:$(PATH)

sources = $(shell find $(filter-out build/ build-%,$(wildcard */)) -name '$(1)')
CPP_FILES = .ci/tidy_scope.cpp $(foreach pattern,*.c *.cpp *.h *.hpp,$(call sources,$(pattern)))
TYPED_PYTHON = .ci/tidy.py $(filter-out tests/%,$(call sources,*.py) $(call sources,*.pyi))

# Ninja and the test runners use every core themselves.
.NOTPARALLEL:
.PHONY: build configure build-all python demo check test-cpu test unit-tests python-tests lint format install clean

build: configure
	cmake --build build -j $(JOBS) --target ingot ingot_shared ingot_static

configure:
	@.ci/configure

build-all: configure
	cmake --build build -j $(JOBS)

python: $(if $(filter build/venv/%,$(PYTHON)),build/venv/installed)

build/venv/installed: tests/requirements.txt
	@.ci/install python3 python3-venv
	python3 -m venv build/venv
	build/venv/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

demo: build
	build/bin/ingot compile examples/digits.onnx -o build/digits.ingot
	build/bin/ingot run build/digits.ingot --flagfile=examples/digits.flags
	build/bin/ingot bench build/digits.ingot --seconds=0.2 --profile

# What differs from the last commit.
changed = $(wildcard $(shell git diff --name-only HEAD -- $(1); git ls-files -o --exclude-standard -- $(1)))
CHANGED_CPP = $(call changed,'*.c' '*.cpp' '*.h' '*.hpp')
# Tests that need a GPU or its stand-in, and the suites that take over ten seconds.
SLOW_TESTS := */vulkan:*/webgpu:*/metal:*/cuda:*/hip:*Gpu*:*EachDevice:StandIn*:Operations.*:Shrinking.*:LowPrecision.*

check: test-cpu python
	@.ci/install $(LINT_PACKAGES)
	@$(if $(CHANGED_CPP),clang-format-22 --dry-run --Werror $(CHANGED_CPP))
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check

test-cpu: configure
	cmake --build build -j $(JOBS) --target ingot ingot-fuzz compiler_tests runtime_tests
	printf '%s\n' 'compiler_tests --gtest_brief --gtest_filter=-$(SLOW_TESTS)' \
	  'runtime_tests --gtest_brief --gtest_filter=-$(SLOW_TESTS)' 'ingot-fuzz --count=100' | \
	  xargs -P $(JOBS) -L 1 env PATH=build/bin:"$$PATH"

test: unit-tests python-tests package-tests foreign-tests test-node lint

unit-tests: build-all devices
	tests/devices/emulate ctest --test-dir build -j $(JOBS) --output-on-failure --no-tests=error --progress

python-tests: build python devices
	@.ci/install $(TEST_PACKAGES)
	tests/devices/emulate $(PYTHON) -m pytest -q -n $(JOBS)

build/actionlint:
	.ci/install-conda "$(CURDIR)/$@" actionlint=1.7.12

build/tidy_scope.so: .ci/tidy_scope.cpp
	@.ci/install libclang-22-dev
	clang++-22 -std=c++20 -shared -fPIC -isystem /usr/lib/llvm-22/include $< -o $@

lint: build-all wheels build/actionlint build/tidy_scope.so
	@.ci/install $(LINT_PACKAGES)
	@clang-format-22 --dry-run --Werror $(CPP_FILES)
	shellcheck .ci/run .ci/configure .ci/install* tests/*/emulate tests/*/install* tests/gpu_kit/run \
	  examples/bare_metal/run packaging/release python/iree-tool web/install-tools
	build/actionlint/bin/actionlint
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy $(TYPED_PYTHON)
	$(PYTHON) .ci/tidy.py

format: python
	@.ci/install clang-format-22
	@clang-format-22 -i $(CPP_FILES)
	$(PYTHON) -m ruff check --select I --fix --quiet
	$(PYTHON) -m ruff format

install: build
	cmake --install build --prefix "$(PREFIX)"

clean:
	rm -rf build build-*/

include $(wildcard bench/*.mk packaging/*.mk tests/*/*.mk)
