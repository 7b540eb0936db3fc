# Each C file is checked on its own and leaves a stamp, so checks run in parallel and only again
# after a change: `make build/lint/common/map.c.ok` checks one.

PRODUCT_C := $(shell find agentd client common -name '*.[ch]')
CHECKED_C := $(filter %.c,$(PRODUCT_C)) $(shell find tests/unit tests/bench tests/fuzz -name '*.c' ! -path '*/seeds/*')
FORMATTED_C := $(PRODUCT_C) $(shell find tests -name '*.[ch]' -o -name '*.cc' -o -name '*.cpp')
SCRIPTS = $(shell grep -rlE '^.!/(usr/)?bin/(env )?(ba)?sh' .ci packaging tests --exclude='*.py') \
	$(shell find agentd client -name '*.sh') $(wildcard packaging/completions/*.bash)
LINT_STAMPS := $(CHECKED_C:%=$(BUILD)/lint/%.ok)
-include $(LINT_STAMPS:.ok=.d)

# Only for the users of error.h, since its names would clash with a library's elsewhere.
error_model = $(if $(filter-out common/error.c,$<), \
	$$(grep -q common/error.h $(@:.ok=.d) && echo -include tests/lint/error_model.h))

$(BUILD)/lint/%.c.ok: %.c .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	$(call say,LINT)$(COMPILE) $(call part_flags,$<) -Werror -g0 -MF $(@:.ok=.d) -MT $@ -S $< -o /dev/null
	@clang-tidy --quiet $< -- $(LANGUAGE) $(call part_flags,$<) -fno-caret-diagnostics \
		$(error_model)
	@touch $@

.PHONY: lint lint-c lint-format lint-includes lint-python lint-shell lint-web format
lint: lint-c lint-format lint-includes lint-python lint-shell lint-web

lint-c: $(LINT_STAMPS)

lint-format:
	@clang-format --dry-run --Werror $(FORMATTED_C)

lint-includes:
	@$(PYTHON) tests/lint/includes.py $(PRODUCT_C)

lint-python:
	$(PYTHON) -m black --quiet --check --diff tests
	$(PYTHON) -m flake8 tests

lint-shell:
	shellcheck $(sort $(SCRIPTS))

# $(call npm_tool,PACKAGE,PROGRAM ARGUMENTS...) runs in the page's folder.
npm_tool = @export PATH="$(abspath $(BUILD))/conda/nodejs/bin:$$PATH"; \
	if [ -e $(BUILD)/npm/$(1)/.installed ]; then \
		cd $(WEB) && "$(abspath $(BUILD))"/npm/$(1)/node_modules/.bin/$(2); \
	else echo "Leaving out $(firstword $(2)): it comes from npm, with 'make test'."; fi

lint-web:
	$(call npm_tool,typescript,tsc)
	$(call npm_tool,@biomejs/biome,biome check --error-on-warnings)

format:
	$(call npm_tool,@biomejs/biome,biome check --write)
	@clang-format -i $(FORMATTED_C)
	$(PYTHON) -m black --quiet tests
$(BUILD)/lint/agentd/host/system_call.c.ok: $(BUILD)/gen/system_calls.inc
