#   make sweep-architectures   every architecture of transformers and timm that can be made small
#   make sweep-torch-ops       PyTorch's database of ops, through torch.compile
#
# Each compares with eager mode. NAMES picks some.

.PHONY: sweep-architectures sweep-torch-ops
sweep-architectures: SWEEP = architectures
sweep-torch-ops: SWEEP = op_database
sweep-architectures sweep-torch-ops: build torch-python
	$(call wheel,$(TORCH_PYTHON),torch,.)
	$(call with_wheel,torch) $(TORCH_PYTHON) tests/sweeps/$(SWEEP).py --jobs=$(JOBS) $(NAMES)
