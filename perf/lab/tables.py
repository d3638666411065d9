"""Results as Markdown, padded so that they read in a terminal too."""

from .results import Record, Row, Section, number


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


def _section(work: str, section: Section) -> str:
    rounds = f"{section['rounds']} round{'' if section['rounds'] == 1 else 's'}"
    table = _table(["Run", "Median", "Range", "CPU", "Note"], list(map(_cells, section["rows"])))
    return f"### {section['title']}\n\n`perf/run {work}`, {rounds}.\n\n{table}"


def figures(records: dict[str, Record]) -> str:
    return "\n\n".join(_section(work, section) for work, record in records.items()
                       for section in record["sections"])


def goals(records: dict[str, Record]) -> str:
    lines = [[section["title"], goal["text"], goal["measured"],
              "met" if goal["met"] else "**missed**"]
             for record in records.values()
             for section in record["sections"] for goal in section["goals"]]
    return _table(["Work", "Goal", "Measured", "Verdict"], lines) if lines else ""


def conditions(records: dict[str, Record]) -> str:
    works: dict[str, list[str]] = {}
    for work, record in records.items():
        works.setdefault(record["conditions"], []).append(f"`{work}`")
    return "\n".join(f"- {', '.join(names)}: {text}" for text, names in works.items())
