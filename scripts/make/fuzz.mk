FUZZ_TARGETS ?= address remote handshake framing records control
FUZZ_SECONDS ?= 180

HOST_TRIPLE = $(shell rustc --print host-tuple)
# Naming the target keeps these flags from build scripts.
COVERAGE := --cfg fuzzing -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-, \
	level=4 inline-8bit-counters pc-table trace-compares)
FUZZER = $(TARGET)/$(HOST_TRIPLE)/debug/rdmakit-fuzz

.PHONY: fuzz fuzzer

fuzz: fuzzer ## Run each fuzz target for FUZZ_SECONDS; inputs and findings are kept in build/fuzz/
	set -e; for target in $(FUZZ_TARGETS); do \
		mkdir -p $(BUILD)/fuzz/$$target; \
		FUZZ_TARGET=$$target RDMAKIT_SOFT_FABRIC=fuzz-$$$$ $(FUZZER) $(BUILD)/fuzz/$$target \
			-artifact_prefix=$(BUILD)/fuzz/$$target- -max_total_time=$(FUZZ_SECONDS) -max_len=2048 \
			-len_control=0 -timeout=20 -rss_limit_mb=1024 -print_final_stats=1; \
	done

fuzzer: packages-build
	RUSTFLAGS='$(COVERAGE)' $(CARGO) build -p rdmakit-fuzz --features libfuzzer \
		--target $(HOST_TRIPLE)
