"""Holds the versions in docs/formats.md to the code."""

import re

import pytest

from support.runbooks import DOCS

pytestmark = pytest.mark.once

ROOT = DOCS.parent
# A constant, the first line of a file, or the start of a public key.
VERSION = re.compile(r'(?:VERSION|FORMAT) = (\d+)|"spate \w+ (\d+)\\n"|FAMILY "(\d+)"')
# Shared memory between two daemons on one machine, for tests and measurements.
LEFT_OUT = {"nic/memif_seat.c"}


def test_the_page_has_every_format_with_its_version():
    in_code = {(str(path.relative_to(ROOT)), match[match.lastindex])
               for folder in ("controlplane", "crypto", "dataplane", "nic")
               for path in (ROOT / folder).rglob("*.[ch]")
               for match in VERSION.finditer(path.read_text())}
    rows = re.findall(r"\| (\d+) \|[^|]+\| `(\S+\.[ch])` \|$", (DOCS / "formats.md").read_text(),
                      re.MULTILINE)
    assert rows and {(path, version) for version, path in rows} == {
        (path, version) for path, version in in_code if path not in LEFT_OUT}
