#   make web        the npm package, in build-wasm32/web/package, with its demo page
#   make test-node  the package and random programs in Node; part of `make test`
#   make test-web   that, its types, and the demo, the public cases and MiniLM in Chromium

.PHONY: web-runtime web test-node test-web
WEB_PACKAGE := build-wasm32/web/package

web-runtime: configure python
	@.ci/install nodejs
	PATH="$$(PYTHON=$(PYTHON) web/install-tools)/bin:$$PATH"; \
	  test -f build-wasm32/build.ninja || emcmake cmake --preset wasm32; \
	  cmake --build build-wasm32 -j $(JOBS)

web: build web-runtime
	build/bin/ingot compile examples/digits.onnx --triple=wasm32 --target=cpu,webgpu \
	  -o $(WEB_PACKAGE)/demo/digits.ingot

test-node: build-all web-runtime
	build/bin/ingot-fuzz --triple=wasm32 --count=20
	node --test tests/web/package.test.mjs

test-web: test-node web bench-models
	@.ci/install chromium fonts-dejavu-core
	$(PYTHON) -m pip install --quiet --disable-pip-version-check playwright==1.66.1
	node "$$(web/install-tools)/lib/node_modules/typescript/bin/tsc" --strict --noEmit \
	  --target es2022 --module nodenext tests/web/types.mts
	$(PYTHON) -m pytest -q tests/web/test_browser.py
