# The ITT collector: a library that needs no other, carried inside the agent of its architecture.

COLLECTOR_FLAGS := -O2 -fPIC -shared -nostdlib -ffreestanding -fno-stack-protector \
	-fvisibility=hidden -Wl,--hash-style=both,--build-id,-z,noexecstack,-z,nodelete
$(BUILD)/aarch64/collector.so: COLLECTOR_FLAGS += -mno-outline-atomics
ifeq ($(HOST_ARCH),aarch64)
COLLECTOR_FLAGS += -mno-outline-atomics
endif

$(BUILD)/%/collector.so: agentd/collector/itt.c agentd/collector/sonde.h
	@mkdir -p $(@D)
	$(call say,CC)$(CC) $(LANGUAGE) $(WARNINGS) $(COLLECTOR_FLAGS) $< -o $@

$(BUILD)/%/collector.o: agentd/collector/embedded.S $(BUILD)/%/collector.so
	$(call say,AS)$(CC) -Wa,-I,$(@D) -c $< -o $@

$(foreach flavour,release sanitized aarch64, \
	$(eval $(BUILD)/$(flavour)/agentd.a: $(BUILD)/$(flavour)/collector.o))
