# Plants each fault of faults.toml in turn, and checks that a test of `make test` catches it.
# FAULTS names some of them.
.PHONY: test-planted
test-planted: build-all devices
	tests/devices/emulate $(PYTHON) tests/planted/plant.py $(FAULTS)
