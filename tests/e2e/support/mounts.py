"""File systems that a test can fill, unmount, roll back or cut the power to."""

import contextlib
import ctypes
import fcntl
import os
import signal
import struct
import subprocess

from support.site import launch
from support.system import run, until

FS_IOC_SHUTDOWN = 0x8004587D
SHUTDOWN_NOLOGFLUSH = 2
CLONE_NEWNS = 0x20000


def keep_mounts_private():
    """Else a namespace that another test makes would keep this one's disks mounted."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    run("mount", "--make-rprivate", "/")


class Mount:
    def __init__(self, path, *mount_arguments):
        self.path = path
        self._arguments = mount_arguments

    def mount(self):
        run("mount", *self._arguments, self.path)

    def unmount(self):
        """A daemon may be looking at the store just now, but holds nothing open for long."""
        until(lambda: subprocess.run(["umount", self.path], capture_output=True).returncode == 0,
              f"{self.path} to be let go")

    def close(self):
        if os.path.ismount(self.path):
            run("umount", "--lazy", self.path)


class Fuse(Mount):
    """A view of `backing` through bindfs. No event tells of a change made in `backing`."""

    def __init__(self, path, backing):
        super().__init__(path)
        self._server = launch(["bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0",
                               backing, path])

    def mount(self):
        until(lambda: os.path.ismount(self.path) or self._server.poll() is not None, "bindfs")
        assert self._server.poll() is None, "bindfs failed"

    @contextlib.contextmanager
    def hanging(self):
        """Whatever touches the view meanwhile waits."""
        self._server.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._server.send_signal(signal.SIGCONT)

    def close(self):
        try:
            super().close()
        finally:
            self._server.kill()
            self._server.wait()


class Disk(Mount):
    """A journalled ext4 on a loop device. It is not yet mounted."""

    def __init__(self, path, image, size):
        with image.open("wb") as file:
            file.truncate(size)
        run("mkfs.ext4", "-q", "-b", 4096, "-I", 256, "-i", 8192, "-m", 0,
            "-E", "lazy_itable_init=1,lazy_journal_init=1", image)
        self._device = run("losetup", "--find", "--show", image).strip()
        # A long commit interval: nothing becomes durable by luck.
        super().__init__(path, "-o", "commit=600,noinit_itable", self._device)

    def cut_power(self, *sites):
        """Loses all that is not durable, kills the `sites` on this machine, and mounts again."""
        root = os.open(self.path, os.O_RDONLY)
        try:
            for site in sites:
                site.freeze()
            fcntl.ioctl(root, FS_IOC_SHUTDOWN, struct.pack("I", SHUTDOWN_NOLOGFLUSH))
        finally:
            os.close(root)
        for site in sites:
            site.kill()
        self.unmount()
        self.mount()

    def back_up(self):
        self.unmount()
        with open(self._device, "rb") as device:
            blocks = device.read()
        self.mount()
        return blocks

    def restore(self, blocks):
        self.unmount()
        with open(self._device, "r+b") as device:
            device.write(blocks)
            device.flush()
            os.fsync(device.fileno())
        self.mount()

    def close(self):
        try:
            super().close()
        finally:
            run("losetup", "--detach", self._device)
