#   make gpu-kit            build/gpu-kit, which tests and times any Linux machine's GPU, offline
#   make rehearse-gpu-kit   runs it on the stand-ins, in a network namespace with no route out

.PHONY: gpu-kit rehearse-gpu-kit

# The oldest NVRTC that knows sm_90 is also the smallest, and serves the most drivers.
build/kit-nvrtc: | python
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --target $@ nvidia-cuda-nvrtc-cu12==12.1.105

gpu-kit: configure python build/kit-nvrtc
	@.ci/install llvm-22 libegl1 libvulkan1 xz-utils
	cmake --build build -j $(JOBS) --target compiler_tests runtime_tests ingot-kit
	PYTHONPATH=tests $(PYTHON) tests/gpu_kit/assemble.py build/gpu-kit "$(SUITES)" build/kit-nvrtc

rehearse-gpu-kit: gpu-kit devices
	REHEARSE=1 unshare --user --map-root-user --net tests/devices/emulate build/gpu-kit/run build/gpu-kit.txt
