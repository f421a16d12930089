.PHONY: test-profiles test-profile-api

test: test-profiles

# Each profile has the limits that have tripped other libraries on its kind of fabric.
PROFILES := ib roce iwarp
LIMITS_ib := grh-required,limited-pkey,inline=0,read-depth=2,message=64K
LIMITS_roce := gid-holes=6,hops=1,ethernet-lid=5,inline=101,inline-sge=1,mtu=1024
LIMITS_iwarp := read-depth=1,mtu=1024

# These build or read files, or choose a profile themselves.
BEYOND_PROFILES := ^(header|exports|reference|static_link|imports|unload|install_packages|examples_shape|iwarp|cut_copy|stalled_copy|fault_paths|fault_providers)$$

under = RDMAKIT_SOFT_PROFILE=$(1) RDMAKIT_SOFT_LIMIT=$(LIMITS_$(1))
API_TESTS := RDMAKIT_DEVICE=soft $(CARGO) test --workspace --test api --quiet

test-profiles: test-profile-api $(PROFILES:%=test-profile-%) ## Run the tests as on InfiniBand, RoCE and iWARP

test-profile-api: packages-build
	$(call under,ib) $(API_TESTS)
	$(call under,roce) $(API_TESTS)

# Many tests mostly sleep, so twice as many run at once.
$(PROFILES:%=test-profile-%): test-profile-%: c_tests
	$(call under,$*) $(CTEST) $(BUILD)/tests -E '$(BEYOND_PROFILES)' -j $$((2 * $(JOBS)))
