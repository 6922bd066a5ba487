"""Results as plain text."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from censel.results.tables import HypothesisTest, Inferred, Notice


def number(value: float | None, digits: int = 4) -> str:
    """Significant digits, without an exponent for numbers of everyday size."""
    if value is None:
        return "-"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:#.{digits}g}".rstrip(".")


def p_value(value: float | None) -> str:
    return "-" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def printable(text: str) -> str:
    """Names come from users' files, and must not move a terminal's cursor or start a new line."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Columns padded to one width, the first ``left`` of them to the left. A row of one cell is a heading."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*(row for row in cells if len(row) > 1), strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[at]) if at < left else cell.rjust(widths[at]) for at, cell in enumerate(row)
        ).rstrip()
        for row in cells
    ]


def estimates_table(title: str, rows: Sequence[tuple[str, float | None, str, Inferred]], level: float) -> list[str]:
    """Estimates under headings, from rows of heading, tau, name and figures."""
    if not rows:
        return []
    lines = [[title, "estimate", "std. error", "statistic", "p-value", f"{100 * level:g}% low", "high"]]
    for (heading, tau), group in groupby(rows, key=lambda row: row[:2]):
        lines.append([heading if tau is None else f"{heading}, tau = {tau:g}"])
        for _, _, name, row in group:
            statistic = "-" if row.statistic is None else f"{row.statistic:.2f}"
            figures = number(row.estimate), number(row.std_error), statistic, p_value(row.p_value)
            lines.append([f"  {name}", *figures, number(row.conf_low), number(row.conf_high)])
    return aligned(lines)


def side_by_side(header: Sequence[str], rows: Sequence[tuple[str, Sequence[Inferred | None]]]) -> list[str]:
    """Several estimators' figures for each name, with standard errors beneath."""
    lines = [header]
    for name, cells in rows:
        lines.append([name, *(number(cell.estimate) if cell else "" for cell in cells)])
        lines.append(["", *(f"({number(cell.std_error)})" if cell else "" for cell in cells)])
    return aligned(lines)


def tests_table(tests: Sequence[HypothesisTest]) -> list[str]:
    rows = [[test.hypothesis, number(test.statistic), str(test.df or "-"), p_value(test.p_value)] for test in tests]
    return aligned([["Null hypothesis", "statistic", "df", "p-value"], *rows]) if rows else []


def notices(warnings: Iterable[Notice]) -> list[str]:
    return [f"Warning: {warning.message}" for warning in warnings]


def paragraphs(*blocks: Sequence[str]) -> str:
    return "\n\n".join("\n".join(printable(line) for line in block if line) for block in blocks if block)
