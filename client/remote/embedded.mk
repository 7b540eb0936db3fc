# The agents and the bootstrap script, as an object that is linked into the client.

EMBEDDED := $(BUILD)/embedded
MACHINES := $(HOST_ARCH) $(CROSS_AGENTS:$(BUILD)/bin/sonde-agentd-%=%)
# The name changes with the list, so that gaining an agent links the client again.
EMBEDDED_OBJECT := $(EMBEDDED)/$(subst $() ,+,$(strip $(MACHINES))).o

$(EMBEDDED)/$(HOST_ARCH).agent: $(BUILD)/bin/sonde-agentd
	@mkdir -p $(@D) && cp $< $@

$(EMBEDDED)/%.agent: $(BUILD)/bin/sonde-agentd-%
	@mkdir -p $(@D) && cp $< $@

$(EMBEDDED)/%.sha256: $(EMBEDDED)/%.agent
	@sha256sum <$< >$@

# Some shells read a script from a pipe one byte at a time.
$(EMBEDDED)/bootstrap.txt: client/remote/bootstrap.sh
	@mkdir -p $(@D) && sed -e 's/^ *//' -e '/^#/d' -e '/^$$/d' $< >$@

$(EMBEDDED_OBJECT): client/remote/embedded.S $(EMBEDDED)/bootstrap.txt \
		$(MACHINES:%=$(EMBEDDED)/%.agent) $(MACHINES:%=$(EMBEDDED)/%.sha256)
	$(call say,EMBED)$(CC) -DMACHINES='$(MACHINES)' -Wa,-I$(EMBEDDED) -c $< -o $@

$(BUILD)/bin/sonde: $(EMBEDDED_OBJECT)

# Under .SECONDARY, a missing file whose sources are older than the client would not be made.
.PHONY: other-agents
$(BUILD)/bin/sonde: $(if $(wildcard $(EMBEDDED_OBJECT)),,other-agents)
