# A program that names a binary's addresses, to compare with other tools.

$(BUILD)/%/symbolize: $(BUILD)/%/tests/workloads/names/symbolize.o $(BUILD)/%/client.a \
		$(BUILD)/%/common.a
	$(call say,LINK)$(CC) $(if $(filter sanitized,$*),$(SANITIZERS)) $^ $(CLIENT_LIBS) -o $@
-include $(wildcard $(BUILD)/*/tests/workloads/names/symbolize.d)

e2e: $(BUILD)/sanitized/symbolize
