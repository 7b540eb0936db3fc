# Each tests/fuzz/PART/NAME_fuzz.c is a libFuzzer target, linked with the unit tests' objects.

FUZZ_DIR := $(BUILD)/sanitized/tests/fuzz
FUZZERS := $(patsubst tests/fuzz/%.c,$(FUZZ_DIR)/%,$(wildcard tests/fuzz/*/*_fuzz.c))
FUZZ_SCHEMA := $(BUILD)/gen/tests/fuzz/script.pb-c.c
FUZZ_SEEDS := $(BUILD)/fuzz/seeds/.made
FUZZ_SECONDS ?= 600
FUZZ ?= $(patsubst %_fuzz,%,$(notdir $(FUZZERS)))
-include $(wildcard $(FUZZ_DIR)/*.d $(FUZZ_DIR)/*/*.d)

$(FUZZ_DIR)/agentd/%_fuzz: $(FUZZ_DIR)/agentd/%_fuzz.o $(FUZZ_DIR)/fuzz.o \
		$(addprefix $(BUILD)/sanitized/,agentd.a common.a)
	$(call say,LINK)$(CC) $(SANITIZERS) -fsanitize=fuzzer $(FAKES) $^ $(AGENT_LIBS) -o $@
$(FUZZ_DIR)/client/%_fuzz: $(FUZZ_DIR)/client/%_fuzz.o $(FUZZ_DIR)/fuzz.o $(WEB_BUILD)/web.o \
		$(addprefix $(BUILD)/sanitized/,client.a agentd.a common.a)
	$(call say,LINK)$(CC) $(SANITIZERS) -fsanitize=fuzzer -Wl,--gc-sections $(filter %.o,$^) \
		$(filter %.a,$^) $(CLIENT_LIBS) -o $@

$(FUZZ_DIR)/agentd/runtime_fuzz: FAKES := -Wl,--wrap=process_vm_readv,--wrap=runtime_find_symbols
$(FUZZ_DIR)/client/link_fuzz $(FUZZ_DIR)/client/result_fuzz: $(FUZZ_DIR)/client/script.o \
	$(call objects,sanitized,$(FUZZ_SCHEMA))
$(foreach name,script link_fuzz result_fuzz,$(FUZZ_DIR)/client/$(name).o \
	$(BUILD)/lint/tests/fuzz/client/$(name).c.ok): $(FUZZ_SCHEMA)

$(FUZZ_SEEDS): $(wildcard tests/fuzz/seeds/*) $(PROTOS) tests/fuzz/script.proto
	@rm -rf $(@D)
	$(call say,SEEDS)$(PYTHON) -B tests/fuzz/seeds/make.py $(@D) && touch $@

.PHONY: fuzz fuzz-brief

fuzz:
	@$(INSTALL_PACKAGES) build test
	@$(MAKE) $(FUZZ:%=fuzz-long-%)

fuzz-brief: $(FUZZ:%=fuzz-brief-%)

fuzz-long-%: $(FUZZERS) $(FUZZ_SEEDS)
	@tests/fuzz/run $(filter %/$*_fuzz,$(FUZZERS)) $(BUILD)/fuzz $(FUZZ_SECONDS)

fuzz-brief-%: $(FUZZERS) $(FUZZ_SEEDS)
	@tests/fuzz/run $(filter %/$*_fuzz,$(FUZZERS)) $(BUILD)/fuzz
