"""Fixtures for tests on real daemons. SPATE_BUILD names the build folder; the default is build/."""

import contextlib
import os

import pytest

pytest.register_assert_rewrite("support")

from support import servers, shared_servers  # noqa: E402
from support.cluster import Cluster  # noqa: E402
from support.lab import Lab  # noqa: E402
from support.mounts import keep_mounts_private  # noqa: E402
from support.nats import Nats  # noqa: E402

LOG_LINES = 120
LAB = pytest.StashKey()
LOGS = pytest.StashKey()


def pytest_configure(config):
    os.umask(0o022)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if os.geteuid() == 0:
        keep_mounts_private()
    if not hasattr(config, "workerinput"):
        cleanup = contextlib.ExitStack()
        config.add_cleanup(cleanup.close)
        shared_servers.offer(cleanup)


def uses_seaweed(item):
    return "seaweed" in item.fixturenames or "seaweed" in item.name


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """SeaweedFS idles for 15 s before it serves, so other tests run meanwhile."""
    items.sort(key=uses_seaweed)
    if items and uses_seaweed(items[-1]):
        shared_servers.start_early("seaweed")


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")


def logs_of(lab):
    return [(f"Log of {site.name}", "\n".join(site.log().splitlines()[-LOG_LINES:]))
            for site in lab.sites]


def statuses_of(lab):
    for site in lab.sites:
        with contextlib.suppress(Exception):
            site.thaw()
            yield f"Status of {site.name}", site.spate("--json", "status").stdout


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if not report.failed:
        return
    if LOGS in item.stash:
        report.sections += item.stash[LOGS]
    elif LAB in item.stash:
        report.sections += [*statuses_of(item.stash[LAB]), *logs_of(item.stash[LAB])]


@pytest.fixture
def lab(request):
    """Makes sites, directories, mounts and namespaces."""
    stash = request.node.stash
    with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as sites_cleanup:
        stash[LAB] = Lab(cleanup, sites_cleanup)
        # Runs after the sites have stopped, which is when leaks are reported.
        sites_cleanup.callback(lambda: stash.__setitem__(LOGS, logs_of(stash[LAB])))
        yield stash[LAB]


@pytest.fixture
def site(lab):
    """One running site, berlin."""
    return lab.site("berlin")


@pytest.fixture
def pair(lab):
    """berlin linked to tokyo on loopback, with an empty source and replica that are not added."""
    return lab.pair()


@pytest.fixture
def two_way(lab):
    """berlin and tokyo, both writable, with a task each way that is not added yet."""
    return lab.topology("berlin tokyo berlin", writers="berlin tokyo")


@pytest.fixture
def minio():
    """The run's MinIO. For one that the test may stop or set up its own way, see Lab.minio()."""
    return shared_servers.shared("minio")


@pytest.fixture
def cluster(lab, minio):
    """The site berlin on one NATS server, with no member yet."""
    return Cluster(lab, Nats(lab), minio)


@pytest.fixture
def seaweed():
    return shared_servers.shared("seaweed")


@pytest.fixture
def garage():
    return shared_servers.shared("garage")


@pytest.fixture(params=servers.KINDS)
def server(request):
    """Each of the three S3 servers in turn."""
    return shared_servers.shared(request.param)
