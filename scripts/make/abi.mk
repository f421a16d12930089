.PHONY: test-abi abi-baseline

test-abi: all packages-abi ## Check that programs built for the baseline's ABI still work
	tests/abi/check include $(LIB_DIR)/librdmakit.so
	RDMAKIT_TEST_LIB_DIR=$(LIB_DIR) tests/abi/self-test

abi-baseline: all packages-abi ## Make the present ABI the baseline
	tests/abi/describe include $(LIB_DIR)/librdmakit.so tests/abi/baseline.xml
