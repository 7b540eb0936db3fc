# `make install`, and `make dist`, which packs what the two halves of that put in place.

DIST ?= $(BUILD)/dist
AGENT := $(BUILD)/bin/sonde-agentd
TO = "$(DESTDIR)$(PREFIX)"
PUT := install -D -m 644

# $(call put_completions,PROGRAM)
define put_completions
$(PUT) packaging/completions/$(1).bash $(TO)/share/bash-completion/completions/$(1)
$(PUT) packaging/completions/$(1).zsh $(TO)/share/zsh/site-functions/_$(1)
$(PUT) packaging/completions/$(1).fish $(TO)/share/fish/vendor_completions.d/$(1).fish
endef

.PHONY: install install-client install-agent dist packages
install: install-client install-agent

install-client: all
	install -D -t $(TO)/bin $(BUILD)/bin/sonde
	$(PUT) -t $(TO)/include agentd/collector/sonde.h
	$(PUT) -t $(TO)/share/doc/sonde README.md CHANGELOG.md LICENSE
	$(PUT) -t $(TO)/share/doc/sonde/docs docs/*.md
	$(call put_completions,sonde)
	for command in '' $$($(BUILD)/bin/sonde --complete | cut -f1); do \
		page=$$($(BUILD)/bin/sonde --manual $$command) && printf '%s\n' "$$page" | \
			$(PUT) /dev/stdin $(TO)/share/man/man1/sonde$${command:+-}$$command.1 || exit; \
	done

install-agent: all
	install -D $(AGENT) $(TO)/bin/sonde-agentd
	$(PUT) -t $(TO)/share/man/man8 packaging/daemon/sonde-agentd.8
	$(PUT) -t $(TO)/share/doc/sonde-agentd packaging/daemon/agentd.conf docs/daemon.md LICENSE
	$(call put_completions,sonde-agentd)
	sed 's|^ExecStart=/usr/|ExecStart=$(PREFIX)/|' packaging/daemon/sonde-agentd.service | \
		$(PUT) /dev/stdin $(TO)/lib/systemd/system/sonde-agentd.service

dist:
	@$(INSTALL_PACKAGES) build cross dist
	@$(MAKE) packages

packages: all
	@BUILD='$(BUILD)' CC='$(CC)' AGENT_LIBS='$(AGENT_LIBS)' ARM64_ROOT='$(ARM64_ROOT)' \
		packaging/dist/make-packages '$(DIST)' $(MACHINES)
