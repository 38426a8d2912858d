#   make devices                what tests/devices/emulate needs to run GPU targets without a GPU
#   make check-shaders          has other compilers check the shaders that the tests have loaded
#   make test-gpu DEVICE=cuda   the device tests and the benchmark, on this machine's own GPU

DEVICE_PACKAGES := chromium
SHADERS := $(CURDIR)/build/shaders

.PHONY: devices check-shaders test-gpu

devices: configure python
	@PYTHON=$(PYTHON) tests/devices/install >/dev/null
	@mkdir -p "$(SHADERS)"
ifndef INGOT_REAL_GPU
	@.ci/install $(DEVICE_PACKAGES)
	cmake --build build -j $(JOBS) --target stand_ins
endif

unit-tests python-tests: export INGOT_SAVE_SHADERS = $(SHADERS)

test: check-shaders
check-shaders: devices
	PYTHONPATH=tests $(PYTHON) tests/devices/check_shaders.py "$(SHADERS)"
	@rm -r "$(SHADERS)"

test-gpu: export INGOT_REAL_GPU = 1
test-gpu: export INGOT_TEST_DEVICES = $(DEVICE)
test-gpu:
	$(if $(filter vulkan webgpu metal cuda hip,$(DEVICE)),,$(error set DEVICE to vulkan, webgpu, metal, cuda or hip))
	$(MAKE) build-all devices
	tests/devices/emulate build/bin/ingot devices | grep "^$(DEVICE) " | tee /dev/stderr | grep -qw available
	tests/devices/emulate ctest --test-dir build -R "/$(DEVICE)" -E StandIns --output-on-failure --no-tests=error
	tests/devices/emulate $(PYTHON) -m pytest -q tests/test_cases.py -k $(DEVICE)
	$(MAKE) $(if $(wildcard $(SUITES)),conformance) fuzz
	tests/devices/emulate $(MAKE) bench BENCH_FLAGS="--suites $(DEVICE) $(BENCH_FLAGS)"

# The vendors' libraries are not built for sanitizers.
sanitize: export INGOT_TEST_DEVICES = cpu
sanitize: export GTEST_FILTER = -StandIns*
