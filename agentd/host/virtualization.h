/* What the agent runs inside, by the names that systemd-detect-virt uses; "none" for nothing. */
#pragma once

const char *detect_hypervisor(void);
const char *detect_container(void);
