# docs/performance.md describes ONLY, ROUNDS, CPUS, SERVER, REMOTE and DEVICE.

PYTHON ?= python3
MEASURE := $(BUILD)/bench/measure
SCALE := $(BUILD)/bench/scale
MEASURE_RUST = $(LIB_DIR)/examples/measure-rust
VENV := $(BUILD)/bench/venv

bench_option = $(if $($2),--$1='$(subst ','\'',$($2))')
COMPARE = -B -m compare --measure=$(MEASURE) --measure-rust=$(MEASURE_RUST) --rdmakit=$(LIB_DIR)/rdmakit \
	$(call bench_option,only,ONLY) $(call bench_option,rounds,ROUNDS) $(call bench_option,cpus,CPUS) \
	$(call bench_option,server,SERVER) $(call bench_option,remote,REMOTE) $(call bench_option,device,DEVICE)
BENCH_INPUTS := $(MEASURE) measure-rust-$(PROFILE) packages-bench $(if $(SERVER),,packages-guest)

.PHONY: bench bench-docs bench-program bench-scale bench-smoke lint-bench

bench: $(BENCH_INPUTS) ## Time rdmakit beside UCX, perftest and libfabric; ONLY=... picks rows
	@cd benches && $(PYTHON) $(COMPARE)

bench-docs: $(BENCH_INPUTS) $(VENV)/installed ## The same, and put the figures into docs/performance.md
	@cd benches && $(VENV)/bin/python $(COMPARE) --write-docs

bench-program: $(MEASURE) ## Build build/bench/measure, which times one case

bench-scale: $(SCALE) ## Measure one server thread with 1,000 and 10,000 connections
	$<

# The dev profile spares a minute of link-time optimisation. The scale run takes another, so it is only built.
bench-smoke: MEASURE_RUST = $(TARGET)/debug/examples/measure-rust
bench-smoke: $(MEASURE) $(SCALE) measure-rust-dev ## Check that each benchmark case works, without timing it
	cd benches && $(PYTHON) -B -m unittest -q compare.tests
	cd benches && $(PYTHON) $(COMPARE) --smoke

lint-bench: $(VENV)/installed ## Run ruff and mypy on the benchmark's driver
	$(VENV)/bin/ruff format --no-cache --check benches
	$(VENV)/bin/ruff check --no-cache benches
	cd benches && $(VENV)/bin/mypy --cache-dir=$(BUILD)/bench/mypy compare

$(MEASURE): $(wildcard benches/measure/*) include/rdmakit.h $(BUILD)/flags | all
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -pthread $(WARNINGS) $(CFLAGS) -Iinclude $(filter %.c,$^) -o $@ $(LDFLAGS) $(LINK) -libverbs

$(SCALE): $(wildcard benches/scale/*) $(EXAMPLE_INPUTS) | all
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE $(WARNINGS) $(CFLAGS) -Iinclude -Ic_examples $(filter %.c,$^) -o $@ $(LDFLAGS) $(LINK)

measure-rust-%: packages-build
	$(CARGO) build --workspace --profile $* --example measure-rust

$(VENV)/installed: benches/requirements.txt | packages-lint
	$(PYTHON) -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
