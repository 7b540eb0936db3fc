# Each tests/unit/PART/NAME_test.c is a cmocka program, built with the sanitizers against that part.

# The fuzzers link the same objects, so these are clang's and count their branches. Warnings are left
# to the lint. The check of pointers would refuse NULL + 0, which is the end of any empty vector.
SANITIZERS := -w -O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined,fuzzer-no-link \
	-fno-sanitize=pointer-overflow -fno-sanitize-recover=all
CLANG ?= $(filter ccache,$(firstword $(CC))) clang
SANITIZED_CC := $(CLANG)
$(BUILD)/sanitized/%: private override CC = $(SANITIZED_CC)
$(eval $(call flavour,sanitized,$(SANITIZERS)))

UNIT_SOURCES := $(wildcard tests/unit/*/*_test.c)
UNIT_TESTS := $(UNIT_SOURCES:%.c=$(BUILD)/sanitized/%)
UNIT_DIR := $(BUILD)/sanitized/tests/unit
-include $(UNIT_TESTS:=.d)

$(UNIT_DIR)/common/%_test: $(UNIT_DIR)/common/%_test.o $(BUILD)/sanitized/common.a
	$(call say,LINK)$(CC) $(SANITIZERS) $^ $(AGENT_LIBS) -lcmocka -o $@
$(UNIT_DIR)/agentd/%_test: $(UNIT_DIR)/agentd/%_test.o $(BUILD)/sanitized/agentd.a \
		$(BUILD)/sanitized/common.a
	$(call say,LINK)$(CC) $(SANITIZERS) $^ $(AGENT_LIBS) -lcmocka -o $@
$(UNIT_DIR)/client/%_test: $(UNIT_DIR)/client/%_test.o $(BUILD)/sanitized/client.a \
		$(BUILD)/sanitized/common.a
	$(call say,LINK)$(CC) $(SANITIZERS) $^ $(CLIENT_LIBS) -lcmocka -o $@

.PHONY: unit
unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done
