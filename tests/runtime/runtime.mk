#   make sanitize       the runtime and generated kernels under ASan with UBSan, and under TSan
#   make fuzz-readers   libFuzzer on each reader of files and values, for FUZZ_SECONDS
#   make overhead       what a call and a barrier cost

FUZZ_SECONDS ?= 600
READERS := module state npy parameters value mlir onnx tflite
SANITIZED := runtime_tests_asan runtime_tests_tsan kernel_tests_asan kernel_tests_tsan

.PHONY: sanitizer-runtime sanitize fuzz-readers overhead

sanitizer-runtime: configure
	@.ci/install libclang-rt-22-dev

sanitize: sanitizer-runtime
	cmake --build build -j $(JOBS) --target $(SANITIZED)
	for tests in $(SANITIZED); do build/bin/$$tests --gtest_brief=1 || exit; done

fuzz-readers: $(READERS:%=fuzz-reader-%)

fuzz-reader-mlir: build/corpus/mlir
fuzz-reader-onnx: build/corpus/onnx
fuzz-reader-tflite: build/corpus/tflite

build/corpus/tflite:
	mkdir -p $@ && cp tests/import/tflite/data/*.tflite $@

# The importers start from the models that their tests write.
build/corpus/mlir build/corpus/onnx: build/corpus/%: | build python
	$(PYTHON) -m pytest -q --basetemp=build/seeds $(if $(filter onnx,$*),tests/onnx,tests/import)
	$(PYTHON) tests/fuzz_import/seeds.py $* $@ build/seeds tests

# What it finds, and the corpus that it grows from the seeds, stay in build/corpus.
fuzz-reader-%: sanitizer-runtime
	cmake --build build -j $(JOBS) --target $*_fuzzer
	@mkdir -p build/corpus/$*
	build/bin/$*_fuzzer -max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_final_stats=1 \
	  -artifact_prefix=build/corpus/$*- build/corpus/$* tests/runtime/data

overhead: configure
	cmake --build build -j $(JOBS) --target runtime_overhead
	build/bin/runtime_overhead
