# Each C file is checked on its own and leaves a stamp, so checks run in parallel and only again
# after a change: `make build/lint/common/map.c.ok` checks one.

PRODUCT_C := $(shell find agentd client common -name '*.[ch]')
CHECKED_C := $(filter %.c,$(PRODUCT_C)) $(shell find tests/unit tests/bench -name '*.c')
FORMATTED_C := $(PRODUCT_C) $(shell find tests -name '*.[ch]' -o -name '*.cc' -o -name '*.cpp')
SCRIPTS = $(shell grep -rlE '^.!/(usr/)?bin/(env )?(ba)?sh' .ci packaging tests --exclude='*.py') \
	$(shell find agentd client -name '*.sh')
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

.PHONY: lint lint-c lint-format lint-includes lint-python lint-shell format
lint: lint-c lint-format lint-includes lint-python lint-shell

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

format:
	@clang-format -i $(FORMATTED_C)
	$(PYTHON) -m black --quiet tests
$(BUILD)/lint/agentd/host/system_call.c.ok: $(BUILD)/gen/system_calls.inc
