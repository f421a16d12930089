SOURCE_FOLDERS := $(wildcard .ci benches c_examples crates docs packaging scripts tests)
C_SOURCES = $(shell find $(SOURCE_FOLDERS) -name '*.[ch]' -o -name '*.cpp')
SHELL_SCRIPTS = $(shell grep -rlE '^\#(!.*\b(ba)?sh$$| shellcheck shell=)' $(SOURCE_FOLDERS))
# The crates whose imports must run one way.
ONE_WAY := src crates/biased-lock/src crates/cli/src crates/softverbs/src

.PHONY: lint format

lint: packages-build packages-lint ## Check formatting and imports, and run clippy and shellcheck
	$(CARGO) fmt --all --check
	scripts/check-imports $(ONE_WAY)
	clang-format --dry-run -Werror $(C_SOURCES)
	shellcheck --external-sources --source-path=SCRIPTDIR $(SHELL_SCRIPTS)
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	$(CARGO) clippy -p rdmakit --no-default-features -- -D warnings

format: packages-lint ## Format the Rust and the C
	$(CARGO) fmt --all
	clang-format -i $(C_SOURCES)
