.PHONY: bench-scale

bench-scale: $(BUILD)/bench/scale ## Measure one server thread with 1,000 and 10,000 connections
	$<

$(BUILD)/bench/scale: benches/scale.c $(EXAMPLE_INPUTS) | all
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE $(WARNINGS) $(CFLAGS) -Iinclude -Ic_examples $< -o $@ $(LDFLAGS) $(LINK)
