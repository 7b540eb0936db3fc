"""An emulated aarch64 target: Debian's cloud kernel, with BusyBox and Dropbear in an initramfs.

    with Guest() as guest:
        program = guest.put(cross_compiled_program)
        sonde.record(*guest.arguments("root"), "--", program)

Its accounts are root and user. It has the kernel's default settings (perf_event_paranoid 3, Yama)
and a PMU that counts cycles and instructions. Its only network is one forwarded port on loopback.

Its clock follows its instructions, so a busy host does not change a profile. In that mode QEMU runs
CPUs in long turns, during which a ring's reader would stand still, so there is one CPU.
"""

import contextlib
import re
import shutil
import subprocess

import machine
from sshd import free_port, make_key

PACKAGES = machine.BUILD / "arm64" / "root"
COMPILER = "aarch64-linux-gnu-gcc"
ACCOUNTS = {"root": 0, "user": 1000}
FILES = [
    "bin/busybox",
    "usr/sbin/dropbear",
    "usr/bin/dropbearkey",
    "lib/ld-linux-aarch64.so.1",
    "lib/aarch64-linux-gnu/*.so.*",
    "usr/lib/aarch64-linux-gnu/*.so.*",
]
MODULES = ["virtio_ring", "virtio", "virtio_mmio", "failover", "net_failover", "virtio_net"]
INIT = """#!/bin/busybox sh
set -e
/bin/busybox mkdir -p /sbin /proc /sys /dev /tmp
/bin/busybox --install -s
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /tmp
chmod 755 /
chown -R user /home/user
for module in /modules/*.ko; do insmod $module; done
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
dropbearkey -t ed25519 -f /etc/host_key
dropbear -E -s -r /etc/host_key
echo "The guest is ready."
while :; do sleep 1000 & wait; done
"""


class Guest(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.directory = self.enter_context(machine.public_directory())
        self.console = self.directory / "console"
        self.ssh_config = self.directory / "ssh_config"
        self.port = free_port()

    def __enter__(self):
        try:
            self._configure_client(self._boot())
        except BaseException:
            self.close()
            raise
        return self

    def arguments(self, user):
        """What names this guest to sonde."""
        return [f"{user}@guest", "--ssh-config", self.ssh_config]

    def run(self, command, user="root", input=b""):
        """The output of a shell command in the guest."""
        ssh = ["ssh", "-F", self.ssh_config, f"{user}@guest", command]
        return subprocess.check_output(ssh, input=input, timeout=60).decode()

    def put(self, program):
        """Copies a program into the guest, and returns its path there."""
        path = f"/usr/bin/{program.name}"
        self.run(f"cat >{path} && chmod 755 {path}", input=program.read_bytes())
        return path

    def _lay_out_programs(self, root):
        for pattern in FILES:
            for source in PACKAGES.glob(pattern):
                copy = root / source.relative_to(PACKAGES)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, copy, follow_symlinks=False)
        (root / "modules").mkdir()
        for order, name in enumerate(MODULES):
            source = max(PACKAGES.glob(f"lib/modules/*/kernel/**/{name}.ko"))
            shutil.copy(source, root / "modules" / f"{order}-{name}.ko")
        (root / "init").write_text(INIT)
        (root / "init").chmod(0o755)

    def _lay_out_accounts(self, root):
        key = make_key(self.directory / "key")
        (root / "etc").mkdir()
        with open(root / "etc/passwd", "w") as passwd, open(root / "etc/group", "w") as group:
            for name, number in ACCOUNTS.items():
                print(f"{name}:x:{number}:{number}::/home/{name}:/bin/sh", file=passwd)
                print(f"{name}:x:{number}:", file=group)
                keys = root / "home" / name / ".ssh" / "authorized_keys"
                keys.parent.mkdir(parents=True)
                keys.write_text(f"{key}\n")

    def _make_initramfs(self):
        root, archive = self.directory / "root", self.directory / "initramfs"
        self._lay_out_programs(root)
        self._lay_out_accounts(root)
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        cpio = ["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", archive]
        subprocess.run(cpio, input=names, text=True, cwd=root, check=True)
        return archive

    def _emulator(self):
        return [
            *"qemu-system-aarch64 -M virt -cpu cortex-a57 -m 512 -icount shift=0".split(),
            *("-device", "virtio-net-device,netdev=net"),
            *("-kernel", max(PACKAGES.glob("boot/vmlinuz-*"))),
            *("-append", "console=ttyAMA0 quiet panic=-1"),
        ]

    def _boot(self):
        """Returns the guest's host key."""
        command = [
            *self._emulator(),
            *"-nodefaults -display none -serial stdio -no-reboot".split(),
            *("-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{self.port}-:22"),
            *("-initrd", self._make_initramfs()),
        ]
        with self.console.open("w") as console:
            emulator = self.enter_context(machine.running(command, stdout=console, stderr=console))

        def is_ready():
            said = self.console.read_text()
            assert emulator.poll() is None, f"the guest stopped:\n{said}"
            return "The guest is ready." in said

        machine.wait_until(is_ready, "the guest to boot", deadline=120)
        return re.search(r"^ssh-ed25519 \S+", self.console.read_text(), re.MULTILINE)[0]

    def _configure_client(self, host_key):
        known_hosts = self.directory / "known_hosts"
        known_hosts.write_text(f"[127.0.0.1]:{self.port} {host_key}\n")
        self.ssh_config.write_text(
            "Host guest\n"
            "  HostName 127.0.0.1\n"
            f"  Port {self.port}\n"
            f"  IdentityFile {self.directory / 'key'}\n"
            "  IdentityAgent none\n"
            f"  UserKnownHostsFile {known_hosts}\n"
            "  GlobalKnownHostsFile /dev/null\n"
        )
