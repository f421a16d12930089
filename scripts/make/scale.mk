.PHONY: bench-scale

bench-scale: $(BUILD)/bench/scale ## Measure one server thread with 1,000 and 10,000 connections
	$<

# Running it takes a minute, so CI only checks that it builds.
bench-smoke: $(BUILD)/bench/scale

$(BUILD)/bench/scale: $(wildcard benches/scale/*) $(EXAMPLE_INPUTS) | all
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE $(WARNINGS) $(CFLAGS) -Iinclude -Ic_examples $(filter %.c,$^) -o $@ $(LDFLAGS) $(LINK)
