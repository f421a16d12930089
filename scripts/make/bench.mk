MEASURE := $(BUILD)/bench/measure

.PHONY: bench-program

bench-program: $(MEASURE) ## Build build/bench/measure, which times one case

$(MEASURE): $(wildcard benches/measure/*) include/rdmakit.h $(BUILD)/flags | all
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -pthread $(WARNINGS) $(CFLAGS) -Iinclude $(filter %.c,$^) -o $@ $(LDFLAGS) $(LINK) -libverbs
