"""Reads the commands on a page of docs/, and types them."""

import os
import re
from pathlib import Path

from support.site import BUILD, Command

DOCS = Path(__file__).parents[3] / "docs"
COMMAND = re.compile(r"\s*(\w+)\$ +(.+)")


def read_runbooks(page):
    """Maps each heading to its steps, and each step is a list of (site, command)."""
    sections = re.split(r"^## (.+)\n", (DOCS / page).read_text(), flags=re.MULTILINE)
    return {heading: [[COMMAND.fullmatch(line).groups() for line in block.strip().splitlines()]
                      for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)]
            for heading, text in zip(sections[1::2], sections[2::2])}


def type_line(site, folder, line, replacements, code=0):
    """Runs it in `folder`, with the page's paths moved into the lab. Returns what it printed."""
    for written, real in replacements.items():
        line = line.replace(written, str(real))
    assert all(path.startswith(str(folder.parent))
               for path in re.findall(r"(?<=[ :=])/[^/ ]\S*", line)), line
    return Command(["env", "-C", folder, f"PATH={BUILD}:{os.environ['PATH']}",
                    f"SPATE_HOME={site.home}", "sh", "-c", line]).finish(code).stdout
