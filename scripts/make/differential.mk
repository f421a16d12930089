SEEDS ?= 30
FIRST_SEED ?= 1

SEQUENCES := $(BUILD)/differential/sequences

.PHONY: test-differential

test-differential: packages-guest all $(SEQUENCES) ## Compare the embedded device with Soft-RoCE; SEEDS=N runs more
	tests/differential/compare $(SEQUENCES) $(LIB_DIR)/rdmakit $(FIRST_SEED) $(SEEDS)

$(SEQUENCES): $(wildcard tests/differential/*.[ch]) | packages-build
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) $(CFLAGS) -D_GNU_SOURCE $(filter %.c,$^) -o $@ $(LDFLAGS) -libverbs
