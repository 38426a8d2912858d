#   make wheels               both wheels, in build/wheels
#   make package-tests        the Python package as installed from its wheels; part of `make test`
#   make test-torch-package   torch.export and torch.compile against eager PyTorch
#   make fuzz-torch           the same on COUNT random programs, from SEED
#   make test-jax-package     functions from JAX against JAX
#   make test-ray             batch inference on a local Ray cluster
#   make test-page            the page of `ingot inspect --html`, in Chromium
#   make examples             runs every example. It downloads their models.

.PHONY: wheels package-tests test-torch-package fuzz-torch test-jax-package test-ray test-page examples
test-models: test-torch-package test-jax-package

# $(call wheel,PYTHON,NAME,FOLDER,FLAGS) builds the project in FOLDER into build/wheels/NAME, and
# installs it there in site/, which leaves the interpreter's own packages as they are.
define wheel
rm -rf build/wheels/$(2)
$(1) -m pip wheel $(3) --quiet --disable-pip-version-check --no-deps -w build/wheels/$(2) $(4)
$(1) -m pip install build/wheels/$(2)/*.whl --quiet --disable-pip-version-check --no-deps \
  --no-compile --target build/wheels/$(2)/site
endef
with_wheel = PYTHONPATH=$(CURDIR)/build/wheels/$(1)/site
# Both wheels have the same extension, so they share a build folder, which clang-tidy reads too.
REUSE := --no-build-isolation --config-settings=build-dir=$(CURDIR)/build/python

wheels: build python
	$(call wheel,$(PYTHON),runtime,./python/runtime,$(REUSE))
	$(call wheel,$(PYTHON),compiler,.,$(REUSE))

package-tests: wheels devices
	$(call with_wheel,compiler) tests/devices/emulate $(PYTHON) -m pytest -q tests/python

test-torch-package: build torch-python
	$(call wheel,$(TORCH_PYTHON),torch,.)
	$(call with_wheel,torch) $(TORCH_PYTHON) -m pytest -q tests/python/frameworks/test_torch*.py
	$(call with_wheel,torch) $(TORCH_PYTHON) tests/fuzz_torch/main.py --seed=0 --count=60

fuzz-torch: build torch-python
	$(call wheel,$(TORCH_PYTHON),torch,.)
	$(call with_wheel,torch) $(TORCH_PYTHON) tests/fuzz_torch/main.py --seed=$(SEED) --count=$(COUNT) $(FLAGS)

test-jax-package: build jax-python
	$(call wheel,$(JAX_PYTHON),jax,.)
	$(call with_wheel,jax) $(JAX_PYTHON) -m pytest -q tests/python/frameworks/test_from_jax.py

test-ray: wheels
	@.ci/install strace
	$(PYTHON) -m pip install --quiet --disable-pip-version-check 'ray[data]==2.61.0'
	$(call with_wheel,compiler) $(PYTHON) -m pytest -q tests/python/frameworks/test_ray.py

test-page: build python
	@.ci/install chromium fonts-dejavu-core
	$(PYTHON) -m pip install --quiet --disable-pip-version-check playwright==1.66.1
	$(PYTHON) -m pytest -q tests/python/frameworks/test_page.py

examples: build torch-python
	$(call wheel,$(TORCH_PYTHON),torch,.)
	$(TORCH_PYTHON) -m pip install --quiet --disable-pip-version-check scikit-image
	$(TORCH_PYTHON) bench/models.py gpt2-decoder.onnx smollm2.onnx
	$(call with_wheel,torch) $(TORCH_PYTHON) -m pytest -q -s tests/python/frameworks/test_demos.py \
	  tests/tools/test_examples.py
