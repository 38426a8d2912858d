#   make runtime-aarch64, runtime-riscv64   libingot and the small `ingot`, in build-ARCHITECTURE
#   make foreign-tests                      random programs under QEMU; part of `make test`
#   make test-foreign                       the public cases, two models and narrow matmuls there
#   make fuzz-foreign                       the long runs of random programs

QEMU_ARCHITECTURES := aarch64 riscv64
.PHONY: foreign-tests test-foreign fuzz-foreign serve-wasm32

# $(call cross,ARCHITECTURE,TARGETS)
define cross
@.ci/install g++-$(1)-linux-gnu qemu-user
@test -f build-$(1)/build.ninja || cmake --preset $(1)
cmake --build build-$(1) -j $(JOBS) --target $(2)
endef

runtime-%: configure
	$(call cross,$*,ingot ingot_static ingot_shared)

serve-%: configure
	$(call cross,$*,ingot-serve)

serve-wasm32: web-runtime

foreign-tests: build-all $(addprefix serve-,$(QEMU_ARCHITECTURES))
	@tests/foreign/install-qemu >/dev/null
	printf '%s\n' $(QEMU_ARCHITECTURES) | \
	  xargs -P $(JOBS) -I @ build/bin/ingot-fuzz --triple=@ --count=20

test-foreign: build python bench-models serve-aarch64 $(addprefix runtime-,$(QEMU_ARCHITECTURES))
	$(PYTHON) -m pytest -q tests/foreign/test_emulated.py
	cmake --build build -j $(JOBS) --target foreign_tests
	build/bin/foreign_tests

fuzz-foreign: build-all $(addprefix serve-,$(QEMU_ARCHITECTURES) wasm32)
	build/bin/ingot-fuzz --triple=aarch64 --seed=$(SEED) --count=2000
	build/bin/ingot-fuzz --triple=riscv64 --seed=$(SEED) --count=500
	build/bin/ingot-fuzz --triple=wasm32 --seed=$(SEED) --count=500
