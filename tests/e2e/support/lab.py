"""Makes what a test needs, and takes it all down again."""

import itertools
import os
import tempfile
from pathlib import Path

from support import network
from support.mounts import Disk, Fuse, LoopDevice, Mount, NbdMount, ThinDisk
from support.proxy import Proxy
from support.replication import Replication
from support.servers import Minio
from support.site import Site, link
from support.system import MIB, claim_port, run
from support.topology import Topology
from support.volumes import make_image


def remove_tree(path):
    if os.geteuid() != 0:
        run("chmod", "-R", "u+rwX", path)
    run("rm", "-rf", "--one-file-system", path)


class Lab:
    """Sites are stopped first; the rest goes in reverse order, even when a step fails."""

    def __init__(self, cleanup, sites_cleanup):
        self._cleanup = cleanup
        self._sites_cleanup = sites_cleanup
        self._numbers = itertools.count(1)
        self.sites = []
        # Not pytest's tmp_path, which is closed to other users and too long for a socket's name.
        self.path = Path(tempfile.mkdtemp(prefix="spate-test-")).resolve()
        cleanup.callback(remove_tree, self.path)
        self.path.chmod(0o755)

    def _adopt(self, thing):
        self._cleanup.callback(thing.close)
        return thing

    def at_end(self, function, *arguments):
        self._cleanup.callback(function, *arguments)

    def directory(self, name, uid=None):
        path = self.path / name
        path.mkdir()
        if uid is not None:
            os.chown(path, uid, uid)
        return path

    def port(self):
        return claim_port(self._cleanup)

    def site(self, name, *, start=True, **options):
        """Takes the options of Site."""
        folder = self.directory(f"site-{len(self.sites)}-{name}")
        site = Site(name, folder, self.port(), **options)
        self.sites.append(site)
        self._sites_cleanup.callback(site.close)
        if start:
            site.start()
        return site

    def minio(self, **options):
        """A server of the test's own. Takes the options of Minio."""
        server = Minio(self.directory(f"minio-{next(self._numbers)}"), self.port(), **options)
        self.at_end(server.kill)
        server.start()
        return server

    def proxy(self, server):
        return self._adopt(Proxy(server.port, self.port()))

    def memory_mount(self, name, *mount_arguments):
        mount = self._adopt(Mount(self.directory(name), *mount_arguments))
        mount.mount()
        return mount

    def tmpfs(self, name, size):
        return self.memory_mount(name, "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs")

    def ext4(self, name, size=128 * MIB):
        disk = self._adopt(Disk(self.directory(name), self.path / f"{name}.image", size))
        disk.mount()
        return disk

    def thin_ext4(self, name):
        disk = self._adopt(ThinDisk(self.directory(name), self.tmpfs(f"{name}-pool", 40 * MIB)))
        disk.mount()
        return disk

    def block_device(self, name, size):
        return self._adopt(LoopDevice(make_image(self.path / f"{name}.image", size))).path

    def ext4_over_nbd(self, name, uri):
        mount = self._adopt(NbdMount(self.directory(name), self.directory(f"{name}-view"), uri))
        mount.format_and_mount()
        return mount

    def fuse(self, name, backing):
        view = self._adopt(Fuse(self.directory(name), backing))
        view.mount()
        return view

    def namespace(self):
        namespace = self._adopt(network.Namespace(network.unique_name(next(self._numbers))))
        namespace.ip("link", "set", "lo", "up")
        return namespace

    def cable(self, one=None, other=None):
        """Joins two namespaces, new ones by default, and returns the two ends."""
        return network.lay_cable(one or self.namespace(), other or self.namespace(),
                                 next(self._numbers))

    def site_at(self, name, end, **options):
        return self.site(name, namespace=end.namespace, **{"host": end.host, **options})

    def pair(self, sender=None, receiver=None, *, source=None, replica=None):
        """Links two sites, by default new ones on loopback. No store or task is added yet."""
        sender = sender or self.site("berlin")
        receiver = receiver or self.site("tokyo")
        link(sender, receiver)
        return Replication(sender, receiver, source or self.directory("source", sender.uid),
                           replica or self.directory("replica", receiver.uid))

    def cabled_pair(self, sender_options=(), receiver_options=(), **trees):
        """A pair in two namespaces. Its `near` end is the sender's, its `far` the receiver's."""
        near, far = self.cable()
        pair = self.pair(self.site_at("berlin", near, **dict(sender_options)),
                         self.site_at("tokyo", far, **dict(receiver_options)), **trees)
        pair.near, pair.far = near, far
        return pair

    def topology(self, *chains, **options):
        """Takes the arguments of Topology. The sites are linked; no store or task is added yet."""
        return Topology(self, *chains, **options)
