# Library code that is referred to but that the agent never reaches. Leaving it out keeps the static
# binary, which travels to each target, half a megabyte smaller.

# libevent's resolver, which a static glibc cannot provide whole.
UNLINKED := getaddrinfo freeaddrinfo getprotobynumber getservbyname
# libdw's disassemblers.
UNLINKED += i386_disasm x86_64_disasm bpf_disasm riscv_disasm
# libdw's back ends for processors whose files the unwinder never opens.
UNLINKED += $(addsuffix _init,alpha arm bpf csky ia64 m68k ppc ppc64 riscv s390 sh sparc)
# zlib's compressor, which libelf has for writing files.
UNLINKED += deflate deflateInit_ deflateEnd
# zstd's strategies for the levels above 3.
UNLINKED += ZSTD_dedicatedDictSearch_lazy_loadDictionary ZSTD_insertAndFindFirstIndex \
	ZSTD_row_update ZSTD_updateTree \
	$(foreach strategy,greedy lazy lazy2 btlazy2 btopt btultra btultra2, \
		$(foreach mode,. _dictMatchState. _dedicatedDictSearch. _extDict., \
			$(foreach search,. _row., \
				ZSTD_compressBlock_$(subst .,,$(strategy)$(mode)$(search)))))

UNLINKED_FLAGS := $(foreach name,$(UNLINKED),-Wl,--wrap=$(name),--defsym=__wrap_$(name)=abort)

# What runs once a session or once a batch is built for size, for the same reason.
SELDOM_RUN := agentd/session agentd/daemon agentd/spool agentd/serve/check agentd/engine/events
size_flags = $(if $(and $(filter -O2,$(CFLAGS)),$(filter $(SELDOM_RUN:=/%),$(1))),-Os)
