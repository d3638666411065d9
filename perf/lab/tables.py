"""Results as Markdown, padded so that they read in a terminal too."""

from .results import Record, Row, Section, number, work_of


def _table(header: list[str], lines: list[list[str]]) -> str:
    lines = [[cell.replace("|", "\\|") for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(header, *lines)]
    rule = ["-" * width for width in widths]
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths)) + " |"
        for line in (header, rule, *lines))


def _cells(row: Row) -> list[str]:
    figure = row["figure"]
    low, high = number(figure["low"]), number(figure["high"])
    gap = "" if row["unit"].startswith(("%", "×")) else " "
    return [row["subject"], f"{number(figure['median'])}{gap}{row['unit']}",
            "" if low == high else f"{low} to {high}", row["cpu"], row["note"]]


def _section(work: str, parts: list[Section]) -> str:
    count = min(part["rounds"] for part in parts)
    table = _table(["Run", "Median", "Range", "CPU", "Note"],
                   [_cells(row) for part in parts for row in part["rows"]])
    return (f"### {parts[0]['title']}\n\n"
            f"`perf/run {work}`, {count} round{'' if count == 1 else 's'}.\n\n{table}")


def figures(records: dict[str, Record]) -> str:
    parts: dict[tuple[str, str], list[Section]] = {}
    for name, record in records.items():
        for section in record["sections"]:
            if section["rows"]:
                parts.setdefault((work_of(name), section["title"]), []).append(section)
    return "\n\n".join(_section(work, sections) for (work, _), sections in parts.items())


def goals(records: dict[str, Record]) -> str:
    lines = [[section["title"], goal["text"], goal["measured"],
              "met" if goal["met"] else "**missed**"]
             for record in records.values()
             for section in record["sections"] for goal in section["goals"]]
    return _table(["Work", "Goal", "Measured", "Verdict"], lines) if lines else ""


def conditions(records: dict[str, Record]) -> str:
    """Names cells only where those of one work were measured apart."""
    works: dict[str, dict[str, None]] = {}
    for name, record in records.items():
        is_alike = all(other["conditions"] == record["conditions"]
                       for key, other in records.items() if work_of(key) == work_of(name))
        shown = work_of(name) if is_alike else name
        works.setdefault(record["conditions"], {})[f"`{shown}`"] = None
    return "\n".join(f"- {', '.join(names)}: {text}" for text, names in works.items())
