PYTHON := /usr/bin/python3
SUPERVISE := BUILD=$(BUILD) $(PYTHON) tests/supervise.py
E2E ?= -n 4 --reruns 1 -raR tests/e2e

include tests/unit/unit.mk
include tests/fuzz/fuzz.mk
include tests/lint/lint.mk

.PHONY: test test-runtimes chaos e2e demo bench

# These start make again once the packages are there, since it reads what is installed.
test:
	@$(INSTALL_PACKAGES) build cross demo dist lint test
	@$(MAKE) lint
	@$(MAKE) unit fuzz-brief
	@$(MAKE) e2e

test-runtimes:
	@$(INSTALL_PACKAGES) build demo test runtimes
	@$(MAKE) e2e E2E='$(E2E) -m matrix --matrix'

chaos:
	@$(INSTALL_PACKAGES) build demo test
	@$(MAKE) e2e E2E='tests/e2e/test_chaos.py -n 8 --moments=200 --junitxml=$(BUILD)/chaos.xml'

demo:
	@$(INSTALL_PACKAGES) build demo
	@$(MAKE) all
	@$(SUPERVISE) tests/demo.py

bench:
	@$(INSTALL_PACKAGES) build demo bench >&2
	@$(MAKE) all $(BUILD)/release/symbolize $(BUILD)/bench/meter $(BUILD)/large_result >&2
	@$(SUPERVISE) tests/bench/run.py $(BENCH)

e2e: all
	@$(SUPERVISE) -m pytest $(E2E)

$(BUILD)/bench/meter: tests/bench/meter.c
	@mkdir -p $(@D)
	$(call say,CC)$(COMPILE) $< -o $@

-include $(BUILD)/release/tests/bench/client/large_result.d
$(BUILD)/large_result: $(addprefix $(BUILD)/release/,tests/bench/client/large_result.o client.a common.a)
	$(call say,LINK)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CLIENT_LIBS) -o $@
