"""The races as an SVG bar chart. It has its own background, so it reads on any page."""

from html import escape

from .results import Row, Section, multiple, number

_WIDTH = 760
_MARGIN = 20
_BARS_LEFT = 220
_BARS_WIDTH = 380
_LINE = 22
_FLOORS = ("Bare requests", "nbdkit", "Reading and hashing alone")
_INK, _FAINT, _OURS, _THEIRS = "#1f2328", "#59636e", "#0969da", "#afb8c1"


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'


def _is_ours(row: Row) -> bool:
    return row["subject"].startswith("Spate")


def against_the_fastest(race: Section) -> Section:
    """Spate's first row, and that of the fastest peer."""
    peers = [row for row in race["rows"]
             if not _is_ours(row) and not row["subject"].startswith(_FLOORS)]
    peers.sort(key=lambda row: row["figure"]["median"])
    shortened = race.copy()
    shortened["rows"] = list(filter(_is_ours, race["rows"]))[:1] + peers[:1]
    return shortened


def _bar(row: Row, top: int, longest: float, ours: float | None) -> list[str]:
    figure = row["figure"]
    median, low, high = (amount / longest * _BARS_WIDTH
                         for amount in (figure["median"], figure["low"], figure["high"]))
    is_ours = _is_ours(row)
    weight = 'font-weight="bold"' if is_ours else ""
    label = f"{number(figure['median'])} {row['unit']}"
    if ours and not is_ours:
        label += f" ({multiple(figure['median'] / ours)})"
    return [
        _text(_BARS_LEFT - 10, top + 13, row["subject"], f'text-anchor="end" {weight}'),
        f'<rect x="{_BARS_LEFT}" y="{top}" width="{median:.1f}" height="16" '
        f'fill="{_OURS if is_ours else _THEIRS}"/>',
        f'<path d="M{_BARS_LEFT + low:.1f} {top + 4}v8m0 -4H{_BARS_LEFT + high:.1f}m0 -4v8" '
        f'fill="none" stroke="{_INK}"/>',
        _text(_BARS_LEFT + high + 8, top + 13, label, weight)]


def draw(races: list[Section]) -> str:
    parts = [
        _text(_MARGIN, 32, "Shorter is better", 'font-size="17" font-weight="bold"'),
        _text(_MARGIN, 52, "Median and range; in brackets, the multiple of Spate's first bar. "
              "Each group has its own scale.", f'fill="{_FAINT}"')]
    top = 70
    for section in races:
        rows = section["rows"]
        longest = max(row["figure"]["high"] for row in rows)
        ours = next((row["figure"]["median"] for row in rows if _is_ours(row)), None)
        parts.append(_text(_MARGIN, top + 16, section["title"], 'font-weight="bold"'))
        top += _LINE + 4
        for row in rows:
            parts += _bar(row, top, longest, ours)
            top += _LINE
        top += 10
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{top + 4}" '
        f'viewBox="0 0 {_WIDTH} {top + 4}" font-family="sans-serif" font-size="13" fill="{_INK}">',
        "<title>Spate and its peers: what each work takes</title>",
        f'<rect x="0.5" y="0.5" width="{_WIDTH - 1}" height="{top + 3}" rx="6" fill="#ffffff" '
        'stroke="#d1d9e0"/>',
        *parts, "</svg>\n"])
