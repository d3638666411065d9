"""One suite, tests/store/, holds every kind of store to the promises of store.h."""

import pytest

from support.credentials import write_credentials
from support.site import BUILD, Command

SUITE = BUILD / "tests/store/contract_main"


def run_suite(lab, *arguments):
    if not SUITE.exists():
        pytest.skip("needs `make programs`")
    environment = {**write_credentials(lab.path / "credentials"), "CMOCKA_MESSAGE_OUTPUT": "TAP"}
    assert "\nok 1 " in Command([SUITE, *arguments], environment).finish().stdout


def test_a_directory_keeps_the_contract(lab):
    run_suite(lab, lab.directory("stores"))


def test_a_bucket_keeps_the_contract(lab, server):
    bucket = server.bucket(lab)
    run_suite(lab, bucket.location, server.endpoint, server.region, server.name)
    assert bucket.uploads() == []
