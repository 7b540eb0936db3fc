# The aarch64 agent, for a client on another architecture. CROSS_AGENTS lists it if it can be built.

CROSS := aarch64-linux-gnu-
CROSS_CFLAGS ?= -O2 -g
ARM64_ROOT := $(BUILD)/arm64/root
ARM64_LIBRARIES := $(ARM64_ROOT)/usr/lib/aarch64-linux-gnu
INSTALL_PACKAGES := BUILD=$(BUILD) packaging/install-packages

ARM64_ARCHIVES := $(patsubst -l%,$(ARM64_LIBRARIES)/lib%.a,$(filter -l%,$(AGENT_LIBS)))
ARM64_MISSING := $(filter-out $(wildcard $(ARM64_ARCHIVES)),$(ARM64_ARCHIVES)) \
	$(if $(shell command -v $(CROSS)gcc),,$(CROSS)gcc)

ifeq ($(HOST_ARCH),aarch64)
else ifeq ($(strip $(ARM64_MISSING)),)
CROSS_AGENTS := $(BUILD)/bin/sonde-agentd-aarch64
else
LEFT_OUT := Built without the agent for aarch64 targets: 'make cross' gets what it needs.
endif

$(eval $(call flavour,aarch64,-isystem $(ARM64_ROOT)/usr/include \
	-isystem $(ARM64_ROOT)/usr/include/aarch64-linux-gnu))
$(BUILD)/aarch64/%: override CC := $(CROSS)gcc
$(BUILD)/aarch64/%: override AR := $(CROSS)ar
$(BUILD)/aarch64/%: override CFLAGS := $(CROSS_CFLAGS)
$(BUILD)/aarch64/%: override LDFLAGS := -L$(ARM64_LIBRARIES)

$(BUILD)/bin/sonde-agentd-aarch64: $(BUILD)/aarch64/sonde-agentd
	@mkdir -p $(@D)
	$(call say,STRIP)$(CROSS)strip $(KEPT_SYMBOLS) -o $@ $<

all: $(CROSS_AGENTS)
	$(if $(LEFT_OUT),@echo "$(LEFT_OUT)")

.PHONY: cross
cross:
	@$(INSTALL_PACKAGES) build cross
	@$(MAKE) all
