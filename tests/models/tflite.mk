# TFLite models, read directly and through TOSA, and compared with TFLite's interpreter. TFLITE_PYTHON names an
# interpreter that has tests/models/tflite/requirements.txt; by default one is set up in
# build/venv-tflite.
TFLITE_PYTHON ?= build/venv-tflite/bin/python

.PHONY: test-models test-tflite tflite-python tosa-resnet18
test-models: test-tflite
# With tests/models on the import path, Keras would take the folder `jax` there for JAX.
test-tflite: build tflite-python
	$(TFLITE_PYTHON) -m pytest -q --import-mode=importlib -o "pythonpath=bench tests/models/tflite" \
	  tests/models/tflite

bench-front-ends: tosa-resnet18
tosa-resnet18: tflite-python
	test -f "$(INGOT_MODELS)/resnet18.tosa.mlir" || \
	  $(TFLITE_PYTHON) tests/models/tflite/tflite_models.py resnet18 "$(INGOT_MODELS)/resnet18.tosa.mlir"

tflite-python: $(if $(filter build/venv-tflite/%,$(TFLITE_PYTHON)),build/venv-tflite/installed)
build/venv-tflite/installed: tests/models/tflite/requirements.txt
	@.ci/install python3 python3-venv
	python3 -m venv build/venv-tflite
	build/venv-tflite/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@
