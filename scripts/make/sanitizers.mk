# The tests that are C programs, and the scripts that only run the examples.
C_TESTS := soak $(patsubst tests/c/%_test.c,%,$(wildcard tests/c/*_test.c))
CHECKED_TESTS = ^($(subst $() ,|,$(C_TESTS))|example_.*)$$

# Each process costs Valgrind most of a second, so these are tests that have few.
VALGRIND_QUICK := broken_peer_frames devices poller_events post_kinds signals
# Valgrind refuses the first one's limit on descriptors, and is too slow for the second one's timeout. The last
# two start hundreds of processes.
VALGRIND_TESTS ?= $(filter-out many_connections fabrics failed_steps leak_steps,$(C_TESTS))

ASAN_BUILD := $(BUILD)/asan
ASAN_FLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# A stable compiler has no switch for AddressSanitizer, but it runs LLVM's pass, which acts on marked functions.
# The program brings the runtime. The pass runs too late for link-time optimisation, which must be off.
ASAN_RUSTFLAGS := -Cpasses=forceattrs -Cpasses=asan -Cllvm-args=-force-attribute=sanitize_address \
	-Cforce-frame-pointers=yes -Clto=off -Cembed-bitcode=no

.PHONY: test-asan test-valgrind test-valgrind-quick

# The command and its preloaded device stay uninstrumented, as they also serve programs without the runtime.
test-asan: all packages-checkers ## Run the C suite under AddressSanitizer and UBSan, with the Rust side instrumented
	RUSTFLAGS='$(ASAN_RUSTFLAGS)' $(CARGO) rustc -p rdmakit --lib --crate-type cdylib --target $(HOST_TRIPLE)
	mkdir -p $(ASAN_BUILD)/lib
	ln -sf $(TARGET)/$(HOST_TRIPLE)/debug/librdmakit.so $(LIB_DIR)/rdmakit $(LIB_DIR)/librdmakit_preload.so $(ASAN_BUILD)/lib
	ln -sfn librdmakit.so $(ASAN_BUILD)/lib/$(SONAME)
	nm -D $(ASAN_BUILD)/lib/librdmakit.so | grep -q __asan_report_store8
	RDMAKIT_TEST_CHECKER=asan ASAN_OPTIONS=verify_asan_link_order=0:allocator_may_return_null=1 \
		LSAN_OPTIONS=suppressions=$(CURDIR)/tests/leaks.supp:print_suppressions=0 \
		$(MAKE) --assume-old=all test-c BUILD=$(ASAN_BUILD) LIB_DIR=$(ASAN_BUILD)/lib \
		CFLAGS='$(ASAN_FLAGS)' CXXFLAGS='$(ASAN_FLAGS)' TESTS='$(if $(filter .,$(TESTS)),$(subst $$,$$$$,$(CHECKED_TESTS)),$(TESTS))'

test-valgrind: c_tests packages-checkers ## Run the C suite under Valgrind; VALGRIND_TESTS='NAME...' picks tests
	printf '$(BUILD)/tests/%s_test\n' $(VALGRIND_TESTS) | RDMAKIT_TEST_LIB_DIR=$(LIB_DIR) \
		RDMAKIT_TEST_EXAMPLES=$(BUILD)/c_examples xargs -n 1 -P $(JOBS) scripts/under-valgrind

test-valgrind-quick: VALGRIND_TESTS = $(VALGRIND_QUICK)
test-valgrind-quick: test-valgrind ## Run a few tests under Valgrind
