#   make runtime-SYSTEM   libingot and the `ingot` without a compiler, in build-SYSTEM. SYSTEM is a
#                         preset: aarch64, riscv64, x86_64-windows, arm64-macos, x86_64-manylinux
#                         or aarch64-manylinux.
#   make foreign-tests    random programs under QEMU, and linking for macOS; part of `make test`
#   make test-foreign     the public cases, two models and hard cases under QEMU and Wine
#   make test-windows     the runtime's tests, the public cases and random programs under Wine
#   make check-macos      the syntax of the compiler, against the headers of macOS
#   make fuzz-foreign     the long runs of random programs

QEMU_ARCHITECTURES := aarch64 riscv64
ZIG := build/venv-zig/bin/python -m ziglang
.PHONY: foreign-tests link-macos check-macos test-foreign test-windows fuzz-foreign serve-wasm32

build/venv-zig/installed: tests/foreign/requirements.txt
	@.ci/install python3 python3-venv llvm-22
	python3 -m venv build/venv-zig
	build/venv-zig/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

# $(call cross,SYSTEM,TARGETS)
define cross
@$(if $(filter %-macos %-manylinux,$(1)),$(MAKE) --quiet build/venv-zig/installed,.ci/install \
  $(if $(filter %-windows,$(1)),g++-mingw-w64-x86-64-posix wine64,g++-$(1)-linux-gnu qemu-user))
@test -f build-$(1)/build.ninja || cmake --preset $(1)
cmake --build build-$(1) -j $(JOBS) --target $(2)
endef

runtime-%: configure
	$(call cross,$*,ingot ingot_static ingot_shared)

serve-%: configure
	$(call cross,$*,ingot-serve)

serve-wasm32: web-runtime

foreign-tests: build-all link-macos $(addprefix serve-,$(QEMU_ARCHITECTURES))
	@tests/foreign/install-qemu >/dev/null
	printf '%s\n' $(QEMU_ARCHITECTURES) | \
	  xargs -P $(JOBS) -I @ build/bin/ingot-fuzz --triple=@ --count=20

link-macos: runtime-arm64-macos python
	$(PYTHON) -m pytest -q tests/foreign/test_macos.py

check-macos: build build/venv-zig/installed
	$(PYTHON) tests/foreign/check_macos.py

test-windows: build-all python runtime-x86_64-windows
	$(call cross,x86_64-windows,ingot-serve runtime_tests classify)
	INGOT_TEST_DEVICES=cpu tests/foreign/emulate x86_64-windows runtime_tests --gtest_brief
	$(PYTHON) -m pytest -q tests/foreign/test_windows.py tests/foreign/test_emulated.py -k 'windows and not model'
	build/bin/ingot-fuzz --triple=x86_64-windows --seed=$(SEED) --count=500

test-foreign: build python bench-models serve-aarch64 $(addprefix runtime-,$(QEMU_ARCHITECTURES) x86_64-windows)
	$(PYTHON) -m pytest -q tests/foreign/test_emulated.py
	cmake --build build -j $(JOBS) --target foreign_tests
	build/bin/foreign_tests

fuzz-foreign: build-all $(addprefix serve-,$(QEMU_ARCHITECTURES) wasm32)
	build/bin/ingot-fuzz --triple=aarch64 --seed=$(SEED) --count=2000
	build/bin/ingot-fuzz --triple=riscv64 --seed=$(SEED) --count=500
	build/bin/ingot-fuzz --triple=wasm32 --seed=$(SEED) --count=500
