# The tests that are C programs, and the scripts that only run the examples.
C_TESTS := soak $(patsubst tests/c/%_test.c,%,$(wildcard tests/c/*_test.c))
CHECKED_TESTS = ^($(subst $() ,|,$(C_TESTS))|example_.*)$$

# Each process costs Valgrind most of a second, so these are tests that have few.
VALGRIND_QUICK := broken_peer_frames devices poller_events post_kinds signals
# Valgrind refuses the first one's limit on descriptors, and is too slow for the second one's timeout. The next
# two start hundreds of processes. The last two resume after a fault, for which Valgrind keeps too few registers.
VALGRIND_TESTS ?= $(filter-out many_connections fabrics failed_steps leak_steps cut_copy stalled_copy,$(C_TESTS))

ASAN_BUILD := $(BUILD)/asan
ASAN_FLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# A stable compiler has no switch for AddressSanitizer, but it runs LLVM's pass, which acts on marked functions.
# The program brings the runtime. The pass runs too late for link-time optimisation, which must be off.
ASAN_RUSTFLAGS := -Cpasses=forceattrs -Cpasses=asan -Cllvm-args=-force-attribute=sanitize_address \
	-Cforce-frame-pointers=yes -Clto=off -Cembed-bitcode=no

# Those that start threads.
THREADED_TESTS = soak $(patsubst tests/c/%_test.c,%,$(shell grep -l pthread_create tests/c/*_test.c))
TSAN_BUILD := $(BUILD)/tsan
TSAN_FLAGS := -O1 -g -fsanitize=thread
# The runtime that matches rustc's instrumentation serves the C too.
TSAN_RUNTIME = $(wildcard $(shell rustc --print target-libdir)/librustc-*_rt.tsan.a)
TSAN_LDFLAGS = -fno-sanitize=thread -rdynamic -Wl,--whole-archive $(TSAN_RUNTIME) -Wl,--no-whole-archive \
	-Wl,--no-as-needed -lm -lpthread -ldl

.PHONY: test-asan test-tsan test-valgrind test-valgrind-quick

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

# The standard library is rebuilt, as its locks must be instrumented too. RUSTC_BOOTSTRAP lets a stable compiler do it.
test-tsan: all packages-test ## Run the C suite's threaded tests under ThreadSanitizer, with the Rust side instrumented
	test -d $$(rustc --print sysroot)/lib/rustlib/src || rustup component add rust-src
	RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=thread $(CARGO) rustc -Zbuild-std -p rdmakit --lib \
		--crate-type cdylib --target $(HOST_TRIPLE) --target-dir $(TARGET)/tsan
	mkdir -p $(TSAN_BUILD)/lib
	ln -sf $(TARGET)/tsan/$(HOST_TRIPLE)/debug/librdmakit.so $(LIB_DIR)/rdmakit $(LIB_DIR)/librdmakit_preload.so $(TSAN_BUILD)/lib
	ln -sfn librdmakit.so $(TSAN_BUILD)/lib/$(SONAME)
	nm -D $(TSAN_BUILD)/lib/librdmakit.so | grep -q __tsan_write8
	LDFLAGS='$(TSAN_LDFLAGS)' $(CMAKE) -S tests -B $(TSAN_BUILD)/tests -DRDMAKIT_LIB_DIR=$(TSAN_BUILD)/lib \
		-DCMAKE_C_FLAGS='$(WARNINGS) $(TSAN_FLAGS)' >/dev/null
	MAKEFLAGS=-s cmake --build $(TSAN_BUILD)/tests -j $(JOBS) --target $(THREADED_TESTS:%=%_test)
	RDMAKIT_TEST_CHECKER=tsan TSAN_OPTIONS=halt_on_error=1:suppressions=$(CURDIR)/tests/races.supp \
		$(CTEST) $(TSAN_BUILD)/tests $(if $(filter .,$(TESTS)),-R '^($(subst $() ,|,$(THREADED_TESTS)))$$')

test-valgrind: c_tests packages-checkers ## Run the C suite under Valgrind; VALGRIND_TESTS='NAME...' picks tests
	printf '$(BUILD)/tests/%s_test\n' $(VALGRIND_TESTS) | RDMAKIT_TEST_LIB_DIR=$(LIB_DIR) \
		RDMAKIT_TEST_EXAMPLES=$(BUILD)/c_examples xargs -n 1 -P $(JOBS) scripts/under-valgrind

test-valgrind-quick: VALGRIND_TESTS = $(VALGRIND_QUICK)
test-valgrind-quick: test-valgrind ## Run a few tests under Valgrind
