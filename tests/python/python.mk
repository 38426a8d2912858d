#   make wheels               both wheels, in build/wheels
#   make package-tests        the Python package as installed from its wheels; part of `make test`
#   make test-torch-package   torch.export and torch.compile against eager PyTorch
#   make fuzz-torch           the same on COUNT random programs, from SEED
#   make test-jax-package     functions from JAX against JAX
#   make test-libraries       libraries that are built on ONNX Runtime, on Ingot and on that
#   make soak-server          an hour of good, abandoned and malformed requests to `ingot serve`
#   make test-ray             batch inference and serving on a local Ray cluster
#   make test-page            the page of `ingot inspect --html`, in Chromium
#   make examples             runs every example. It downloads their models.

.PHONY: wheels package-tests test-torch-package fuzz-torch test-jax-package test-libraries soak-server test-ray test-page examples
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

soak-server: export INGOT_SOAK_SECONDS ?= 3600
soak-server: wheels
	$(call with_wheel,compiler) $(PYTHON) -m pytest -q -s tests/python/test_server.py -k memory

test-torch-package: build devices torch-python
	$(call wheel,$(TORCH_PYTHON),torch,.)
	$(call with_wheel,torch) tests/devices/emulate $(TORCH_PYTHON) -m pytest -q tests/python/frameworks/test_torch*.py
	$(call with_wheel,torch) $(TORCH_PYTHON) tests/fuzz_torch/main.py --seed=0 --count=60

fuzz-torch: build torch-python
	$(call wheel,$(TORCH_PYTHON),torch,.)
	$(call with_wheel,torch) $(TORCH_PYTHON) tests/fuzz_torch/main.py --seed=$(SEED) --count=$(COUNT) $(FLAGS)

test-jax-package: build jax-python
	$(call wheel,$(JAX_PYTHON),jax,.)
	$(call with_wheel,jax) $(JAX_PYTHON) -m pytest -q tests/python/frameworks/test_from_jax.py

# The libraries' older packages hide some that have plugins for pytest.
test-libraries: export PYTEST_DISABLE_PLUGIN_AUTOLOAD = 1
test-libraries: build torch-python
	$(call wheel,$(TORCH_PYTHON),torch,.)
	$(TORCH_PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps \
	  --target build/wheels/torch/site -r tests/python/frameworks/libraries.txt
	$(call with_wheel,torch) $(TORCH_PYTHON) -m pytest -q tests/python/frameworks/test_libraries.py

test-ray: wheels
	@.ci/install strace
	$(PYTHON) -m pip install --quiet --disable-pip-version-check 'ray[data,serve]==2.61.0'
	$(call with_wheel,compiler) $(PYTHON) -m pytest -q tests/python/frameworks/test_ray.py

test-page: build python
	@.ci/install chromium fonts-dejavu-core
	$(PYTHON) -m pip install --quiet --disable-pip-version-check playwright==1.66.1
	$(PYTHON) -m pytest -q tests/python/frameworks/test_page.py

examples: build torch-python
	@.ci/install espeak-ng sox
	$(call wheel,$(TORCH_PYTHON),torch,.)
	$(TORCH_PYTHON) -m pip install --quiet --disable-pip-version-check scikit-image
	$(TORCH_PYTHON) bench/models.py gpt2-decoder.onnx smollm2.onnx
	$(call with_wheel,torch) $(TORCH_PYTHON) -m pytest -q -s tests/python/frameworks/test_demos.py \
	  tests/tools/test_examples.py
