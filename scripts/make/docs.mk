.PHONY: header test-docs

header: packages-build packages-docs ## Regenerate include/rdmakit.h from src/capi, and docs/api.md from that
	RDMAKIT_WRITE_HEADER=include/rdmakit.h $(CARGO) check -p rdmakit
	$(MAKE) $(BUILD)/reference/api.md
	cp $(BUILD)/reference/api.md docs/api.md

test-docs: all packages-test $(BUILD)/reference/api.md ## Run the code in the docs, and check the reference and the links
	@diff docs/api.md $(BUILD)/reference/api.md || { echo 'docs/api.md is stale; run `make header`'; exit 1; }
	RDMAKIT_TEST_LIB_DIR=$(LIB_DIR) tests/docs/run

$(BUILD)/reference/api.md: include/rdmakit.h $(wildcard scripts/reference/*) | packages-docs
	@mkdir -p $(@D)
	BUILD=$(BUILD) doxygen scripts/reference/Doxyfile
	xsltproc --output $@ scripts/reference/markdown.xsl $(@D)/xml/rdmakit_8h.xml
