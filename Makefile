# make            the client and the agent, in build/bin; installs nothing
# make cross      the same, after getting what the aarch64 agent needs
# make install    honours PREFIX and DESTDIR
# make dist       the packages, in build/dist; installs what it needs
# make demo, make test and make bench install what they need: see docs/development.md.

PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
STRIP ?= strip
# `sonde check` looks for these names in its profile of the agent.
KEPT_SYMBOLS := --wildcard --keep-symbol='sonde_proof_*'
PKG_CONFIG ?= pkg-config
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))
.DELETE_ON_ERROR:
.SECONDARY:

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Wno-unused-parameter
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -I$(BUILD)/gen
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fstack-protector-strong -ffunction-sections \
	-fdata-sections -MMD -MP $(CPPFLAGS) $(CFLAGS)

CLIENT_PACKAGES := glib-2.0 json-c libssh libevent_core libprotobuf-c libdw libelf libzstd liblzma \
	libdeflate nettle zlib
CLIENT_INCLUDES = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(CLIENT_PACKAGES)))
CLIENT_LIBS = $(shell $(PKG_CONFIG) --libs $(CLIENT_PACKAGES)) -liberty -lm -pthread
AGENT_LIBS := -levent_core -lprotobuf-c -ldw -lelf -lzstd -lnettle -lz -pthread

HOST_ARCH := $(shell uname -m)
# For shared steps, which would inherit the cross compiler if its objects asked for them first.
HOST_CC := $(CC)
PROTOS := $(wildcard proto/*.proto)
GENERATED := $(PROTOS:%.proto=$(BUILD)/gen/%.pb-c.c)
COMMON_SOURCES := $(wildcard common/*.c common/*/*.c)
AGENT_SOURCES := $(filter-out agentd/collector/%,$(wildcard agentd/*.c agentd/*/*.c agentd/*/*/*.c))
CLIENT_SOURCES := $(wildcard client/*.c client/*/*.c)

# $(call say,VERB) starts a recipe line, which prints in full only with V=1.
say = $(if $(V),,@printf '  %-7s %s\n' $(1) $@;)
# $(call objects,FLAVOUR,SOURCES)
objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2))
# $(call part_flags,SOURCE)
part_flags = $(if $(findstring client/,$(1)),$(CLIENT_INCLUDES),$(call size_flags,$(1)))

.PHONY: all clean
all: $(BUILD)/bin/sonde $(BUILD)/bin/sonde-agentd

$(BUILD)/gen/.prerequisites:
	@CC='$(HOST_CC)' PKG_CONFIG='$(PKG_CONFIG)' packaging/check-prerequisites $(CLIENT_PACKAGES) libarchive \
		capstone -liberty -lpfm $(filter -l%,$(AGENT_LIBS))
	@mkdir -p $(@D) && touch $@

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: %.proto | $(BUILD)/gen/.prerequisites
	$(call say,PROTOC)protoc-c --c_out=$(BUILD)/gen $<

# The names of the system calls. Each is guarded, so that the list serves every processor.
$(BUILD)/gen/system_calls.inc: | $(BUILD)/gen/.prerequisites
	$(call say,LIST)$(HOST_CC) -E -dM -include sys/syscall.h -x c /dev/null | \
		sed -n 's/^#define SYS_\([a-z0-9_]*\) .*/#ifdef __NR_\1\nSYSTEM_CALL(\1)\n#endif/p' >$@

# $(call flavour,NAME,FLAGS): rules for the objects and libraries under $(BUILD)/NAME.
define flavour
$(BUILD)/$(1)/%.o: %.c | $(GENERATED)
	@mkdir -p $$(@D)
	$$(call say,CC)$$(COMPILE) $(2) $$(call part_flags,$$<) -c $$< -o $$@
$(BUILD)/$(1)/agentd/host/system_call.o: $(BUILD)/gen/system_calls.inc
$(BUILD)/$(1)/common.a: $(call objects,$(1),$(COMMON_SOURCES) $(GENERATED))
$(BUILD)/$(1)/agentd.a: $(call objects,$(1),$(AGENT_SOURCES))
$(BUILD)/$(1)/client.a: $(call objects,$(1),$(CLIENT_SOURCES))
-include $(patsubst %.c,$(BUILD)/$(1)/%.d,$(COMMON_SOURCES) $(AGENT_SOURCES) $(CLIENT_SOURCES) \
	$(GENERATED))
endef
$(eval $(call flavour,release,))

$(BUILD)/%.a:
	@mkdir -p $(@D) && rm -f $@
	$(call say,AR)$(AR) rcs $@ $^

$(BUILD)/%/sonde-agentd: $(BUILD)/%/agentd.a $(BUILD)/%/common.a
	$(call say,LINK)$(CC) $(CFLAGS) $(LDFLAGS) -static -Wl,--gc-sections,--eh-frame-hdr \
		$(UNLINKED_FLAGS) $^ $(AGENT_LIBS) -o $@

$(BUILD)/bin/sonde-agentd: $(BUILD)/release/sonde-agentd
	@mkdir -p $(@D)
	$(call say,STRIP)$(STRIP) $(KEPT_SYMBOLS) -o $@ $<

$(BUILD)/bin/sonde: $(BUILD)/release/client.a $(BUILD)/release/common.a
	@mkdir -p $(@D)
	$(call say,LINK)$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--gc-sections $(filter %.a %.o,$^) \
		$(CLIENT_LIBS) -o $@

clean:
	rm -rf $(BUILD)

include packaging/unlinked.mk
include packaging/cross.mk
include packaging/install.mk
include agentd/collector/collector.mk
include client/remote/embedded.mk
include client/view/web/web.mk
include tests/tests.mk
include tests/workloads/names/names.mk
