#   make bench              races Ingot against other engines, and updates docs/performance.md;
#                           with BENCH_FLAGS (see --help) it only prints
#   make bench-front-ends   times one ResNet-18 in each format
#
# The models are kept in INGOT_MODELS. TORCH_PYTHON names an interpreter that has
# bench/requirements.txt; by default one is set up in build/torch.

TORCH_PYTHON ?= build/torch/bin/python
export INGOT_MODELS ?= $(CURDIR)/build/models

.PHONY: torch-python bench-models bench bench-front-ends

torch-python: $(if $(filter build/torch/%,$(TORCH_PYTHON)),build/torch/installed)

build/torch/installed: bench/requirements.txt
	bench/environment build/torch
	@touch $@

bench-models: torch-python
	$(TORCH_PYTHON) bench/models.py

# llama.cpp is built from its source, for this processor.
bench: build bench-models
	CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF" $(TORCH_PYTHON) -m pip install --quiet \
	  --disable-pip-version-check --no-cache-dir --no-binary llama-cpp-python llama-cpp-python
	$(TORCH_PYTHON) bench/models.py --wide
	$(call wheel,$(TORCH_PYTHON),torch,.)
	$(call with_wheel,torch) $(TORCH_PYTHON) bench/race.py $(or $(BENCH_FLAGS),--publish)

bench-front-ends: build bench-models
	$(TORCH_PYTHON) bench/front_ends.py $(BENCH_FLAGS)
