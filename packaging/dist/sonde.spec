# Builds the client. The agents come ready built, since Fedora and RHEL lack the static libraries
# that they need; their source is in Source0.

%global debug_package %{nil}

Name: sonde
Version: @VERSION@
Release: 1%{?dist}
Summary: Profile a Linux machine over SSH, with nothing installed there
License: Apache-2.0 AND LGPL-2.1-or-later AND LGPL-3.0-or-later AND BSD-2-Clause AND BSD-3-Clause AND Zlib AND GPL-3.0-or-later WITH GCC-exception-3.1
Source0: sonde-%{version}.tar.gz
Source1: sonde-agents-%{version}.tar.gz

BuildRequires: gcc make binutils-devel libpfm-devel libpfm-static protobuf-c-compiler
BuildRequires: pkgconfig(capstone) pkgconfig(glib-2.0) pkgconfig(json-c) pkgconfig(libarchive)
BuildRequires: pkgconfig(libdebuginfod) pkgconfig(libdeflate) pkgconfig(libdw) pkgconfig(libelf)
BuildRequires: pkgconfig(libevent_core) pkgconfig(liblzma) pkgconfig(libprotobuf-c)
BuildRequires: pkgconfig(libssh) pkgconfig(libzstd) pkgconfig(nettle) pkgconfig(zlib)
# These are loaded with dlopen, so rpm does not see them.
Requires: capstone elfutils-debuginfod-client libarchive libpfm
Recommends: openssh-clients

%description
Sonde samples CPU time and waits with whole stacks. It needs no root, no PMU
and no frame pointers, and a result holds its own binaries.

%prep
%setup -q -a 1

%build
mkdir -p build/bin build/include
cp agents/sonde-agentd-* build/bin
mv build/bin/sonde-agentd-$(uname -m) build/bin/sonde-agentd
# binutils-devel has libiberty's headers in no folder of their own.
[ -d /usr/include/libiberty ] || ln -s /usr/include build/include/libiberty
others=$(find build/bin -name 'sonde-agentd-*')
make $(printf -- '--assume-old=%%s ' build/bin/sonde-agentd $others) CROSS_AGENTS="$others" \
    AGENT_LIBS= LEFT_OUT= CPPFLAGS='-isystem build/include' CFLAGS='%{optflags}' \
    LDFLAGS='%{?build_ldflags}'

%install
make --assume-old=all install-client DESTDIR="%{buildroot}" PREFIX=/usr
install -m 644 agents/NOTICES "%{buildroot}/usr/share/doc/sonde"

%files
/usr/bin/sonde
/usr/include/sonde.h
/usr/share/bash-completion/completions/sonde
/usr/share/doc/sonde
/usr/share/fish/vendor_completions.d/sonde.fish
/usr/share/man/man1/sonde*
/usr/share/zsh/site-functions/_sonde
