# The hand-written originals and the runner of rdma-core's suite are kept outside the project.
REFERENCE ?= ../shared

.PHONY: test-originals

test-originals: packages-test packages-originals packages-guest c_examples ## Run the ports against the originals in REFERENCE, on both devices
	$(REFERENCE)/originals/build $(BUILD)/originals
	$(CMAKE) -S tests/originals -B $(BUILD)/originals/tests -DRDMAKIT_ORIGINALS=$(BUILD)/originals \
		-DRDMAKIT_REFERENCE=$(abspath $(REFERENCE)) >/dev/null
	$(CTEST) $(BUILD)/originals/tests
	scripts/rxe-guest $(CTEST) $(BUILD)/originals/tests -E pyverbs
