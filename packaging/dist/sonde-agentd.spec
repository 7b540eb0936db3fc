# Packs the agent that is already built, under the directory that the macro "staged" names.

# The agent needs no library, and must not be stripped: `sonde check` looks for its symbols.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
# What rpm 4.11 can read.
%global _binary_payload w9.gzdio
%global _binary_filedigest_algorithm 8

Name: sonde-agentd
Version: @VERSION@
Release: 1
Summary: Agent and flight-recorder daemon of the Sonde profiler
License: Apache-2.0 AND LGPL-2.1-or-later AND LGPL-3.0-or-later AND BSD-2-Clause AND BSD-3-Clause AND Zlib AND GPL-3.0-or-later WITH GCC-exception-3.1
AutoReqProv: no

%description
One static program. Sonde uses it where its own upload is refused. As a
service it keeps standing flight recordings. It never listens on the network.

%install
cp -a "%{staged}/." "%{buildroot}"

%files
%dir /etc/sonde
%config(noreplace) /etc/sonde/agentd.conf
/usr/bin/sonde-agentd
/usr/lib/systemd/system/sonde-agentd.service
/usr/share/bash-completion/completions/sonde-agentd
/usr/share/doc/sonde-agentd
/usr/share/fish/vendor_completions.d/sonde-agentd.fish
/usr/share/man/man8/sonde-agentd.8.gz
/usr/share/zsh/site-functions/_sonde-agentd
