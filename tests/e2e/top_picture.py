#!/usr/bin/python3
"""Makes docs/top.svg: puts real daemons to work, and draws what `spate top` shows of them in tmux.

It needs root, for network namespaces, and takes about a minute.
"""

import contextlib
import os
import random
import re
import time
from pathlib import Path
from xml.sax.saxutils import escape

from support import trees
from support.lab import Lab
from support.mounts import keep_mounts_private
from support.system import KIB, MIB, repeating, run
from support.tmux import Top
from support.volumes import Volume, replicate

PICTURE = Path(__file__).parents[2] / "docs/top.svg"
COLUMNS, LINES = 100, 32
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 19, 14
BACKGROUND, FOREGROUND = "#14181f", "#d7dde6"
HUES = {31: "#ff6b6b", 32: "#7fd88f", 33: "#f0c674", 36: "#5fc9e0"}
BOLD, FAINT, UNDERLINED, REVERSED = 1, 2, 4, 7
BLOCKS = "▁▂▃▄▅▆▇█"


def add_task(lab, source, name, store, *targets, options=()):
    for site in targets:
        site.spate("store", "add", store, lab.directory(f"{site.name}-{store}"),
                   "--accept", source.name)
    source.spate("task", "add", name, store, *(f"{site.name}:{store}" for site in targets),
                 *options)


def stage(lab, stack):
    """Returns the `top` of a site whose targets are each held back by something else."""
    srv = Path("/srv")
    run("mount", "-t", "tmpfs", "-o", "size=2G", "tmpfs", srv)  # for this process alone
    home = lab.namespace()
    berlin = lab.site("berlin", namespace=home, host="0.0.0.0")
    peers = {}
    for name, rate in ("tokyo", "100mbit"), ("oslo", None), ("lima", "50mbit"):
        near, far = lab.cable(home)
        if rate:
            stack.enter_context(near.throttled(rate))
        peer = peers[name] = lab.site_at(name, far)
        peer.trust(berlin)
        berlin.trust(peer, peer.address())
        berlin.until_peer(name, "up")
    tokyo, oslo, lima = peers.values()

    for number in range(24):
        trees.write(srv / "media" / f"reel{number}", 48 * MIB)
    trees.write_many(srv / "home", 3000, 4 * KIB)
    trees.write_many(srv / "builds", 400, 64 * KIB)
    for store in "media", "home", "builds":
        berlin.spate("store", "add", store, srv / store)
    add_task(lab, berlin, "dr", "media", tokyo)
    add_task(lab, berlin, "archive", "media", oslo, options=["--limit", "40Mbit"])
    add_task(lab, berlin, "homes", "home", oslo, lima)
    add_task(lab, berlin, "nightly", "builds", oslo)
    disk = Volume(berlin, srv / "vm.raw", "vm").add_primary(256 * MIB)
    replicate(disk, Volume(oslo, name="vm")).wait()
    berlin.wait("homes")
    berlin.spate("task", "pause", "nightly")
    trees.write_many(srv / "builds" / "new", 300, 64 * KIB)

    client = stack.enter_context(disk.client())
    stack.enter_context(repeating(
        lambda: client.write(random.randrange(200) * MIB, random.choice([1, 2, 40]) * 64 * KIB),
        lambda: trees.write(srv / "home" / f"note{random.randrange(500)}",
                            random.choice([1, 4, 60]) * 16 * KIB),
        pause=0.25))
    top = Top(lab, berlin, size=(COLUMNS, LINES))
    time.sleep(40)
    lima.stop()
    time.sleep(9)
    return top


def runs_of(screen):
    """Yields (line, column, text, attributes) from tmux's text, in which all cells are narrow."""
    attributes = set()
    for line, styled in enumerate(screen.splitlines()):
        column = 0
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", styled):
            if text:
                yield line, column, text, attributes
                column += len(text)
                continue
            for code in (int(code or 0) for code in codes.split(";")):
                if code == 0:
                    attributes = set()
                elif code == 39 or code in HUES:
                    attributes = attributes - HUES.keys() | {code} - {39}
                else:
                    attributes = attributes | {code}


def box(x, y, width, height, colour, opacity=""):
    return f'<rect x="{x}" y="{y:g}" width="{width}" height="{height:g}" fill="{colour}"{opacity}/>'


def shapes_of(line, column, text, attributes):
    """Each word is set in its own cells, and blocks are boxes, so that any font will do."""
    colour = next((HUES[code] for code in attributes if code in HUES), FOREGROUND)
    left, top = MARGIN + column * CELL_WIDTH, MARGIN + line * CELL_HEIGHT
    opacity = ' opacity=".5"' if FAINT in attributes else ""
    weight = ' font-weight="bold"' if BOLD in attributes else ""
    if REVERSED in attributes:
        yield box(left, top, len(text) * CELL_WIDTH, CELL_HEIGHT, colour)
        colour = BACKGROUND
    if UNDERLINED in attributes:
        yield box(left, top + CELL_HEIGHT - 2, len(text) * CELL_WIDTH, 1, colour, ' opacity=".4"')
    for word in re.finditer(f"[{BLOCKS}]|[^ {BLOCKS}]+", text):
        x = left + word.start() * CELL_WIDTH
        if word[0] in BLOCKS:
            height = (BLOCKS.index(word[0]) + 1) * 2
            yield box(x, top + CELL_HEIGHT - 2 - height, CELL_WIDTH - 1, height, colour, opacity)
        else:
            yield (f'<text x="{x}" y="{top + 14}" textLength="{len(word[0]) * CELL_WIDTH}" '
                   f'fill="{colour}"{opacity}{weight}>{escape(word[0])}</text>')


def picture_of(screen):
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, LINES * CELL_HEIGHT + 2 * MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" '
        'font-size="15">',
        "<title>spate top</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>',
        *(shape for each in runs_of(screen) for shape in shapes_of(*each)),
        "</svg>\n"])


def main():
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    keep_mounts_private()
    with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as sites, \
            contextlib.ExitStack() as work:
        top = stage(Lab(cleanup, sites), work)
        PICTURE.write_text(picture_of(top.screen(styled=True)))
        print(top.screen())


if __name__ == "__main__":
    main()
