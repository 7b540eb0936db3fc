# Each tests/unit/PART/NAME_test.c is a cmocka program, built with the sanitizers against that part.

SANITIZERS := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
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
