.PHONY: test-profiles

test: test-profiles

AWKWARD_IB := grh-required,limited-pkey,inline=0,read-depth=2,message=64K
AWKWARD_ROCE := gid-holes=6,hops=1,ethernet-lid=5,inline=101,mtu=1024
API_TESTS := RDMAKIT_DEVICE=soft $(CARGO) test --workspace --test api --quiet

test-profiles: packages-build ## Run the Rust API's tests under awkward InfiniBand and RoCE profiles
	RDMAKIT_SOFT_PROFILE=ib RDMAKIT_SOFT_LIMIT=$(AWKWARD_IB) $(API_TESTS)
	RDMAKIT_SOFT_PROFILE=roce RDMAKIT_SOFT_LIMIT=$(AWKWARD_ROCE) \
		RDMAKIT_SOFT_DEVICES=2 RDMAKIT_SOFT_FAULT=soft0:port-down $(API_TESTS)
