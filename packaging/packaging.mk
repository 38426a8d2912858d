#   make release        every archive and wheel, in build/release
#   make test-release   installs them outside the checkout, also on an old glibc and under QEMU

RELEASED := x86_64-manylinux aarch64-manylinux riscv64 arm64-macos x86_64-windows
.PHONY: release test-release

release: build web $(addprefix runtime-,$(RELEASED))
	packaging/release

test-release: release python
	$(PYTHON) -m pytest -q tests/release
