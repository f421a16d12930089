# `make help` lists the targets, most of which are in scripts/make/. PROFILE=dev builds quickly.

PROFILE ?= release
CARGO ?= cargo
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
WARNINGS ?= -Wall -Wextra -Werror
JOBS ?= $(shell nproc)
TESTS ?= .

VERSION := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
SONAME := librdmakit.so.$(firstword $(subst ., ,$(VERSION)))

BUILD := $(CURDIR)/build
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
LIB_DIR := $(TARGET)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
BUILT := $(LIB_DIR)/.built
LINK := -L$(LIB_DIR) -Wl,-rpath,$(LIB_DIR) -lrdmakit
CMAKE := cmake --log-level=WARNING -DRDMAKIT_LIB_DIR=$(LIB_DIR) -DRDMAKIT_EXAMPLES=$(BUILD)/c_examples
CTEST := ctest --output-on-failure --no-tests=error -j $(JOBS) -R '$(TESTS)' --test-dir

EXAMPLE_SOURCES := $(wildcard c_examples/*.c c_examples/*.cpp)
EXAMPLES := $(addprefix $(BUILD)/,$(basename $(EXAMPLE_SOURCES)))
EXAMPLE_INPUTS := include/rdmakit.h $(wildcard c_examples/*.h) $(BUILD)/flags

.PHONY: all help c_examples c_tests demo test test-rust test-lock test-c test-rxe clean FORCE

all: packages-build ## Build the libraries and the command into target/
	$(CARGO) build --workspace --profile $(PROFILE)
	@ln -sfn librdmakit.so $(LIB_DIR)/$(SONAME)
	@touch $(BUILT)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z_-]+:.*## / { printf "  %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

c_examples: $(EXAMPLES) ## Build the examples into build/c_examples/

demo: packages-test c_examples ## Run every example pair
	@set -e; for script in tests/scripts/example_*_test.sh; do \
		echo; sed -n 2p $$script; \
		RDMAKIT_TEST_EXAMPLES=$(BUILD)/c_examples RDMAKIT_TEST_LIB_DIR=$(LIB_DIR) bash $$script || [ $$? = 77 ]; \
	done; echo; echo 'The demo is complete.'

test: test-rust test-c ## Run the Rust tests and the C suite on the embedded device

# Always in the dev profile, which keeps assertions and overflow checks.
test-rust: packages-build packages-test ## Run the Rust tests alone
	$(CARGO) test --workspace

test-lock: ## Try the biased lock's interleavings under loom
	$(CARGO) test -p biased-lock --features loom --test model

test-c: c_tests ## Run the C suite alone; TESTS=REGEX picks tests
	$(CTEST) $(BUILD)/tests

test-rxe: packages-guest c_tests ## Run the library's Rust tests and the C suite on Soft-RoCE, in a QEMU guest
	CARGO=$(CARGO) scripts/test-rxe $(CTEST) $(BUILD)/tests

c_tests: packages-test all c_examples
	$(CMAKE) -S tests -B $(BUILD)/tests -DCMAKE_C_FLAGS='$(WARNINGS) $(CFLAGS)' >/dev/null
	MAKEFLAGS=-s cmake --build $(BUILD)/tests -j $(JOBS)

clean: ## Remove everything that was built
	rm -rf $(BUILD)
	$(CARGO) clean

packages-%: FORCE
	@scripts/install-packages $*

$(BUILD)/c_examples/%: c_examples/%.c $(EXAMPLE_INPUTS) | all
	$(CC) $(WARNINGS) $(CFLAGS) -Iinclude $< -o $@ $(LDFLAGS) $(LINK)

$(BUILD)/c_examples/%: c_examples/%.cpp $(EXAMPLE_INPUTS) | all
	$(CXX) -std=c++17 -pthread $(WARNINGS) $(CXXFLAGS) -Iinclude $< -o $@ $(LDFLAGS) $(LINK)

# Changes only when the flags or the profile do, so that the examples are then rebuilt.
$(BUILD)/flags: FORCE
	@mkdir -p $(BUILD)/c_examples
	@echo '$(CC) $(CXX) $(WARNINGS) $(CFLAGS) $(CXXFLAGS) $(LDFLAGS) $(LINK)' >$@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

include $(wildcard scripts/make/*.mk)
