"""File systems that a test can fill, unmount, roll back or cut the power to."""

import contextlib
import ctypes
import fcntl
import os
import signal
import struct
import subprocess
from pathlib import Path

from support.site import launch
from support.system import DEADLINE, run, until
from support.trees import fill_up
from support.volumes import make_image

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
        os.waitid(os.P_PID, self._server.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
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


class NbdMount:
    """ext4 on an NBD export, through nbdfuse and a loop device. It is not yet mounted.

    Only the death of nbdfuse frees a process that waits on it. So it dies first, and after
    DEADLINE at the latest.
    """

    def __init__(self, path, view, uri):
        self.path = path
        self._view = view
        self._server = launch(["timeout", "--foreground", "--signal=KILL", DEADLINE,
                               "setpriv", "--pdeathsig=KILL", "nbdfuse", view / "disk", uri],
                              stderr=subprocess.DEVNULL)

    def format_and_mount(self):
        until(lambda: os.path.ismount(self._view) or self._server.poll() is not None, "nbdfuse")
        assert self._server.poll() is None, "nbdfuse failed"
        run("mkfs.ext4", "-q", "-b", 4096, self._view / "disk")
        run("mount", "-o", "loop,noinit_itable", self._view / "disk", self.path)
        device = os.stat(self.path).st_dev
        cache = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/queue/write_cache")
        assert cache.read_text() == "write back\n", "the loop device would swallow flushes"

    def close(self):
        self._server.kill()
        self._server.wait()
        for path in (self.path, self._view):
            subprocess.run(["umount", "--lazy", "--no-canonicalize", path], capture_output=True)


class LoopDevice:
    def __init__(self, image):
        self.path = Path(run("losetup", "--find", "--show", image).strip())

    def close(self):
        run("losetup", "--detach", self.path)


class Disk(Mount):
    """A journalled ext4 on a loop device. It is not yet mounted."""

    def __init__(self, path, image, size):
        make_image(image, size)
        run("mkfs.ext4", "-q", "-b", 4096, "-I", 256, "-i", 8192, "-m", 0,
            "-E", "lazy_itable_init=1,lazy_journal_init=1", image)
        self._device = LoopDevice(image)
        # A long commit interval: nothing becomes durable by luck.
        super().__init__(path, "-o", "commit=600,noinit_itable", self._device.path)

    def fail(self):
        """Loses all that is not durable. Until it is mounted again, all I/O fails."""
        root = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(root, FS_IOC_SHUTDOWN, struct.pack("I", SHUTDOWN_NOLOGFLUSH))
        finally:
            os.close(root)

    def cut_power(self, *sites):
        """Loses all that is not durable, kills the `sites` on this machine, and mounts again."""
        for site in sites:
            site.halt()
        self.fail()
        for site in sites:
            site.kill()
        self.recover()

    def recover(self):
        """A dead daemon's io_uring lets go late, and until then a mount gets the failed one."""
        self.unmount()
        in_kernel = Path("/sys/fs/ext4", self._device.path.name)
        until(lambda: not in_kernel.exists(), "the failed file system to end")
        self.mount()

    def back_up(self):
        self.unmount()
        with self._device.path.open("rb") as device:
            blocks = device.read()
        self.mount()
        return blocks

    def restore(self, blocks):
        self.unmount()
        with self._device.path.open("r+b") as device:
            device.write(blocks)
            device.flush()
            os.fsync(device.fileno())
        self.mount()

    def close(self):
        try:
            super().close()
        finally:
            self._device.close()


class ThinDisk(Disk):
    """Its blocks lie in `pool`, a small tmpfs, so a write to one can find no room."""

    SIZE = 32 << 20

    def __init__(self, path, pool):
        self._blocks = pool.path / "blocks"
        super().__init__(path, self._blocks, self.SIZE)

    def has(self, content):
        return content in self._blocks.read_bytes()

    @contextlib.contextmanager
    def failing_to_overwrite(self, block):
        """The kernel keeps a page whose write fails in its cache, as if it had been written."""
        filler = self._blocks.with_name("filler")
        run("fallocate", "--length", self.SIZE, self._blocks)
        run("fallocate", "--punch-hole", "--offset", self._blocks.read_bytes().index(block),
            "--length", len(block), self._blocks)
        fill_up(filler)
        yield
        filler.unlink()
