# Runs random programs on DEVICE and compares them with the reference. Without SEED, each run differs.
SEED ?= $(shell date +%s)000
COUNT ?= 2000
# The percentage of programs that get hard data.
HARD ?= 60

.PHONY: fuzz
fuzz: configure $(FOR_DEVICE)
	cmake --build build -j $(JOBS) --target ingot-fuzz
	$(ON_DEVICE) build/bin/ingot-fuzz --device=$(DEVICE) --seed=$(SEED) --count=$(COUNT) --hard=$(HARD)

# Imports random ONNX graphs and compares them with ONNX Runtime.
.PHONY: fuzz-onnx
fuzz-onnx: build python
	INGOT_GRAPHS=$(SEED):$(COUNT) $(PYTHON) -m pytest -q tests/onnx/test_random_graphs.py
