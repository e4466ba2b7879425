"""Results as text, Markdown, CSV and LaTeX. A name or a setting of the user's stays text in each."""

import csv
import io
import re
from collections.abc import Callable

import pyarrow as pa
from tabulate import tabulate

from windowshop.pipelines.experiments.papers.measure import Figure, Result
from windowshop.pipelines.experiments.papers.tables import Grid, tables
from windowshop.storage.tables.rejects import defused
from windowshop.storage.tables.values.text import unlinked

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#]")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "λ": r"$\lambda$", "ρ": r"$\rho$"}
)


def text(results: list[Result]) -> str:
    parts = []
    for table in tables(results):
        parts += [table.title, *(_drawn(grid, "simple") for grid in table.grids), "\n".join(table.notes) + "\n"]
    return "\n\n".join(filter(str.strip, parts))


def markdown(results: list[Result]) -> str:
    def escaped(words: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", unlinked(" ".join(words.split())))

    parts = []
    for table in tables(results):
        parts.append(f"## {escaped(table.title)}")
        parts += [_drawn([[escaped(cell) for cell in row] for row in grid], "pipe") for grid in table.grids]
        parts.append("\n".join(f"- {escaped(note)}" for note in table.notes))
    return "\n\n".join(filter(None, parts)) + "\n"


def latex(results: list[Result]) -> str:
    def escaped(words: str) -> str:
        return " ".join(words.split()).translate(_LATEX)

    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables(results):
        lines += [r"\begin{table*}", r"\centering\small", rf"\caption{{{escaped(table.title)}}}"]
        for grid in table.grids:
            header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in grid)
            lines += [rf"\begin{{tabular}}{{l{'r' * (len(grid[0]) - 1)}}}", r"\toprule", header, r"\midrule", *rows]
            lines += [r"\bottomrule", r"\end{tabular}\par\medskip"]
        lines += [rf"\parbox{{\linewidth}}{{\footnotesize {escaped(' '.join(table.notes))}}}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def comma_separated(results: list[Result]) -> str:
    """A row for each figure."""

    def cell(value: object) -> object:
        if isinstance(value, str):
            return defused(pa.array([value]))[0].as_py()
        return f"{value:.10g}" if isinstance(value, float) else value

    writer = csv.writer(written := io.StringIO(), lineterminator="\n")
    writer.writerow(["dataset", "paper", "experiment", "seeds", *Figure.model_fields, "reference", "remark"])
    for result in results:
        for figure in result.figures:
            whose = result.dataset, result.paper, result.experiment, result.seeds
            row = *whose, *figure.model_dump().values(), result.reference, result.remarks.get(figure.row)
            writer.writerow(map(cell, row))
    return written.getvalue()


def _drawn(grid: Grid, style: str) -> str:
    aligned = ["left", *["right"] * (len(grid[0]) - 1)]
    return tabulate(grid[1:], grid[0], style, disable_numparse=True, colalign=aligned, preserve_whitespace=True)


FORMATS: dict[str, Callable[[list[Result]], str]] = {"text": text, "md": markdown, "csv": comma_separated, "tex": latex}
