SOAK_MESSAGES ?= 100000000
SOAK_KILLS ?= 1000
SOAK_SEED ?= 1
LEAK_CONNECTIONS ?= 100000

.PHONY: soak soak-messages soak-connections

soak: soak-messages soak-connections ## Run 100 million messages under 1,000 kills, then 100,000 connections

soak-messages: c_tests
	SOAK_MESSAGES=$(SOAK_MESSAGES) SOAK_KILLS=$(SOAK_KILLS) SOAK_SEED=$(SOAK_SEED) $(BUILD)/tests/soak_test

soak-connections: c_tests
	LEAK_CONNECTIONS=$(LEAK_CONNECTIONS) $(BUILD)/tests/leak_connections_test
