"""Reads the commands on a page of docs/, and types them."""

import os
import re
from pathlib import Path

from support.site import BUILD, Command

DOCS = Path(__file__).parents[3] / "docs"
COMMAND = re.compile(r"\s*(\w+)\$ +(.+)")


def sections_of(text, mark):
    parts = re.split(rf"^{mark} (.+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2]))


def read_runbooks(page, under=None):
    """Maps each heading, or each that is `under` one, to its steps: lists of (site, command)."""
    sections = sections_of((DOCS / page).read_text(), "##")
    if under:
        sections = sections_of(sections[under], "###")
    return {heading: [[COMMAND.fullmatch(line).groups() for line in block.strip().splitlines()]
                      for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)]
            for heading, text in sections.items()}


def type_line(site, folder, line, replacements, code=0):
    """Runs it in `folder`, with the page's paths moved into the lab. Returns what it printed."""
    for written, real in replacements.items():
        line = line.replace(written, str(real))
    assert all(path.startswith(str(folder.parent))
               for path in re.findall(r"(?<=[ :=])/[^/ ]\S*", line)), line
    return Command(["env", "-C", folder, f"PATH={BUILD}:{os.environ['PATH']}",
                    f"SPATE_HOME={site.home}", "sh", "-c", line]).finish(code).stdout
