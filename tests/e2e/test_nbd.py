"""The NBD socket of a real daemon, used by QEMU's and libnbd's tools."""

import json
import os
import socket
import stat
import struct

import nbd
import pytest

from support.control import assert_one_line
from support.site import Command
from support.system import DEADLINE, KIB, MIB, acting_as, run, unprivileged_uid
from support.volumes import SIZE, Client, Volume, allocated, assert_same, make_image, read_at

NEWSTYLE_WITHOUT_ZEROES = struct.pack(">I", 3)


@pytest.fixture
def volume(site):
    return Volume(site).add_primary()


def connect(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(DEADLINE)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection


def choose(volume, name):
    """By NBD_OPT_EXPORT_NAME, without a library."""
    connection = connect(volume.socket)
    assert connection.recv(18).startswith(b"NBDMAGIC")
    connection.sendall(NEWSTYLE_WITHOUT_ZEROES + b"IHAVEOPT" + struct.pack(">II", 1, len(name))
                       + name)
    return connection


def request(command, length):
    return struct.pack(">IHHQQI", 0x25609513, 0, command, 1, 0, length)


def test_nbdinfo_lists_and_describes_the_volumes(site, volume):
    Volume(site, name="other").add_primary(2 * SIZE)
    listing = json.loads(run("nbdinfo", "--list", "--json", f"nbd+unix://?socket={volume.socket}"))
    assert listing["protocol"] == "newstyle-fixed"
    assert {export["export-name"]: export["export-size"] for export in listing["exports"]} == {
        "disk": SIZE, "other": 2 * SIZE}
    assert listing["exports"][0].items() >= {
        "is_read_only": False, "can_flush": True, "can_fua": True, "can_trim": True,
        "can_zero": True, "can_multi_conn": True, "block_size_minimum": 1,
        "block_size_maximum": 32 * MIB}.items()


def test_nbdcopy_and_qemu_img_copy_in_and_out(lab, volume):
    first = make_image(lab.path / "first.raw", SIZE, (0, 3 * MIB), (SIZE - 5000, 5000))
    run("nbdcopy", "--connections=4", "--threads=4", "--flush", first, volume.uri)
    assert_same(first, volume.path)
    run("qemu-img", "compare", "-f", "raw", "-F", "raw", first, volume.uri)

    second = make_image(lab.path / "second.raw", SIZE, (2 * MIB + 1, 2 * MIB))
    run("qemu-img", "convert", "-n", "-W", "-f", "raw", "-O", "raw", second, volume.uri)
    run("nbdcopy", volume.uri, lab.path / "back.raw")
    assert_same(second, lab.path / "back.raw")


def test_qemu_io_writes_zeroes_and_trims_at_any_alignment(volume):
    def qemu_io(*commands):
        run("qemu-io", "-f", "raw", "--discard=unmap", *(f"-c{word}" for word in commands),
            volume.uri)

    qemu_io("write -P 1 0 4M", "write -f -P 2 262143 3", "write -z 1001 70001", "write -z 1M 1M",
            "flush", "read -P 2 262143 3", "read -P 0 1001 70001", "read -P 1 71002 1000")
    assert allocated(volume.path) >= 4 * MIB
    qemu_io("write -z -u 2M 1M", "discard 3M 1M", "flush", "read -P 0 1M 3M")
    assert allocated(volume.path) < 3 * MIB


def test_bad_requests_get_errors_and_the_connection_survives(site):
    size = 40 * MIB
    volume = Volume(site).add_primary(size)
    with volume.client() as client:
        client.handle.set_strict_mode(0)
        for attempt, expected in [
            (lambda: client.read(size - 1, 2), "EINVAL"),
            (lambda: client.write(size - 1, 2), "ENOSPC"),
            (lambda: client.zero(2**64 - 1, 2), "ENOSPC"),
            (lambda: client.trim(size, 1), "EINVAL"),
            (lambda: client.trim(0, 0), "EINVAL"),
            (lambda: client.read(0, 32 * MIB + 1), "EINVAL"),
            (lambda: client.finish(client.handle.aio_cache(KIB, 0)), "EINVAL"),
            (lambda: client.finish(client.handle.aio_trim(KIB, 0, flags=1 << 9)), "EINVAL"),
        ]:
            with pytest.raises(nbd.Error) as failure:
                attempt()
            assert failure.value.errno == expected
        content = client.write(size - 1, 1)
    assert read_at(volume.path, size - 2, 3) == b"\0" + content


def test_the_largest_requests_fit_the_smallest_daemon(lab):
    volume = Volume(lab.site("berlin", options=["--memory", "32M"])).add_primary(40 * MIB)
    with volume.client() as client:
        content = client.write(777, os.urandom(MIB + 1) * 31 + bytes(MIB - 31))
        is_same = client.read(777, 32 * MIB) == content
    assert is_same


def test_connections_see_each_other_and_are_counted(volume):
    with volume.client() as writer, volume.client() as reader:
        volume.until(clients=2)
        content = writer.write(4097, 300 * KIB)
        reader.flush()
        assert reader.read(4097, 300 * KIB) == content
    volume.until(clients=0)


def test_a_refused_client_is_told_why_and_its_name_stays_text(site, volume):
    def refusal(uri):
        return Command(["qemu-img", "info", uri]).finish(1).stderr

    assert "no volume named 'dusk'" in refusal(volume.uri.replace("/disk?", "/dusk?"))
    with choose(volume, b"one\nwarning: two\x1b") as connection:
        assert connection.recv(1) == b""
    assert r"no volume named 'one\nwarning: two\x1b'" in site.log()
    volume.demote("--accept", "tokyo")
    assert "volume disk is not served" in refusal(volume.uri)


def test_stalled_clients_hold_up_neither_others_nor_the_stop(site, volume):
    with connect(volume.socket), choose(volume, b"disk") as deaf, choose(volume, b"disk") as mute:
        deaf.sendall(request(0, SIZE) * 100)
        mute.sendall(request(1, MIB) + b"only a start")
        volume.until(clients=2)
        content = volume.write(MIB, 4 * MIB)
        assert volume.read(MIB, 4 * MIB) == content
        site.stop()
    assert not volume.socket.exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_the_socket_can_be_put_where_a_group_reaches_it(lab):
    member = unprivileged_uid()
    directory = lab.directory("run")
    os.chown(directory, -1, member)
    directory.chmod(0o2755)
    volume = Volume(lab.site("berlin", options=["--nbd", directory / "disks.sock"]))
    assert not volume.socket.exists()
    volume.socket = directory / "disks.sock"
    volume.add_primary()
    assert volume.socket.stat().st_mode == stat.S_IFSOCK | 0o660
    with acting_as(member), Client(volume.uri) as client:
        client.write(0, KIB)
    with acting_as(member + 1), pytest.raises(PermissionError):
        connect(volume.socket)


def test_only_a_stale_socket_is_replaced(lab, site, volume):
    def assert_cannot_start(name, path, words):
        other = lab.site(name, start=False, options=["--nbd", path])
        assert_one_line(Command(other.command_line()).finish(1), str(path), words)

    assert_cannot_start("tokyo", volume.socket, "another program listens")
    assert_cannot_start("lima", volume.path, "not a socket")
    content = volume.write(0, KIB)
    site.kill()
    site.start()
    assert volume.read(0, KIB) == content
