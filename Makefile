# Each target installs what it lacks on Debian 12, with sudo when not root.
#
#   make build     build/bin/ingot, and the runtime library in build/lib
#   make demo      compiles and runs a small model
#   make check     the quickest tests, and the formatters: for after each edit
#   make test      the linters and all quick tests
#   make lint      the linters alone; TIDY_ALL=1 adds the checks that take a quarter of an hour
#   make format    formats the C++ and the Python
#   make install   under PREFIX
#
# bench/*.mk and tests/*/*.mk add the benchmarks and the long suites. PYTHON names an interpreter
# that has tests/requirements.txt; by default one is set up in build/venv.

BUILD_PACKAGES := cmake ninja-build ccache clang-22 lld-22 llvm-22-dev libmlir-22-dev \
  mlir-22-tools libprotobuf-dev protobuf-compiler libflatbuffers-dev flatbuffers-compiler \
  libcli11-dev libfmt-dev nlohmann-json3-dev libxxhash-dev zlib1g-dev libzstd-dev libgtest-dev \
  libgmock-dev libminizip-dev libvulkan-dev glslang-tools spirv-headers python3-dev python3-venv
TEST_PACKAGES := llvm-22 pkgconf qemu-user
LINT_PACKAGES := clang-format-22 clang-tidy-22 shellcheck

JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
PYTHON ?= build/venv/bin/python
export JOBS

sources = $(shell find $(filter-out build/ build-%,$(wildcard */)) -name '$(1)')
CPP_FILES = $(foreach pattern,*.c *.cpp *.h *.hpp,$(call sources,$(pattern)))
TYPED_PYTHON = .ci/tidy.py $(filter-out tests/%,$(call sources,*.py) $(call sources,*.pyi))

# Ninja and the test runners use every core themselves.
.NOTPARALLEL:
.PHONY: build configure build-all python demo check test unit-tests python-tests lint format install clean

build: configure
	cmake --build build -j $(JOBS) --target ingot ingot_shared ingot_static

configure:
	@.ci/install $(BUILD_PACKAGES)
	@test -f build/build.ninja || cmake --preset default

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

check: configure python
	@.ci/install $(LINT_PACKAGES)
	cmake --build build -j $(JOBS) --target ingot ingot-fuzz compiler_tests runtime_tests
	@$(if $(CHANGED_CPP),clang-format-22 --dry-run --Werror $(CHANGED_CPP))
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	printf '%s\n' 'compiler_tests --gtest_brief --gtest_filter=-$(SLOW_TESTS)' \
	  'runtime_tests --gtest_brief --gtest_filter=-$(SLOW_TESTS)' 'ingot-fuzz --count=100' | \
	  xargs -P $(JOBS) -L 1 env PATH=build/bin:"$$PATH"

test: unit-tests python-tests package-tests foreign-tests test-node lint

unit-tests: build-all devices
	tests/devices/emulate ctest --test-dir build -j $(JOBS) --output-on-failure --no-tests=error --progress

python-tests: build python devices
	@.ci/install $(TEST_PACKAGES)
	$(PYTHON) -m pytest -q -n $(JOBS)

lint: build-all wheels
	@.ci/install $(LINT_PACKAGES)
	@clang-format-22 --dry-run --Werror $(CPP_FILES)
	shellcheck .ci/run .ci/install* tests/*/emulate tests/*/install* python/iree-tool web/install-tools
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

include $(wildcard bench/*.mk tests/*/*.mk)
