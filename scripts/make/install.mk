# docs/install.md describes these.
PREFIX ?= /usr/local
LIBDIR ?= lib

export PREFIX DESTDIR LIBDIR

BUILD_INPUTS = Cargo.toml Cargo.lock build.rs $(shell find src crates -type f)

.PHONY: install uninstall dist test-install

install: $(BUILT) ## Install the libraries, header, command and man pages under PREFIX
	packaging/install $(LIB_DIR) $(VERSION)

uninstall: ## Remove what `make install` put under PREFIX
	packaging/uninstall

dist: all packages-dist ## Build a .deb and a tarball into build/dist/
	CARGO=$(CARGO) packaging/dist $(LIB_DIR) $(VERSION) $(BUILD)/dist

test-install: packages-build packages-test packages-dist ## Install from a clone, the .deb and the tarball, and build hello on each
	tests/install/run

# After `make`, installing calls no cargo, which root may not have.
$(BUILT): $(BUILD_INPUTS)
	@command -v $(CARGO) >/dev/null || { echo 'The build is not up to date, and there is no cargo here: run `make` first.'; exit 1; }
	$(MAKE) all
