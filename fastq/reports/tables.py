"""A table of text in Markdown and in LaTeX. For CSV, see `storage.files.as_csv`."""

import math
import re
from collections.abc import Callable

import pandas as pd
from pylatexenc.latexencode import UnicodeToLatexEncoder

# Marks that CommonMark or GitHub would act on. An underscore inside a word is not one.
MARKDOWN_MARKS = re.compile(r"[\\`*\[\]<>|&~$@^]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.")
LONGEST_WORD = 12  # characters; a longer one can break
_latex = UnicodeToLatexEncoder(
    replacement_latex_protection="braces-all", unknown_char_policy="unihex", unknown_char_warning=False
)


def as_markdown(table: pd.DataFrame, caption: str = "") -> str:
    header, *rows = _cells(table, _as_markdown_text)
    lines = [f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows)]
    return "".join(lines) + (f"\n{_as_markdown_text(caption)}\n" if caption else "")


def as_latex(table: pd.DataFrame, caption: str = "") -> str:
    """As wide as the text around it, and over several pages if need be."""
    header, *rows = (" & ".join(row) + r" \\ \addlinespace" for row in _cells(table, _as_latex_text))
    # Each column has room for its longest word, and more by the root of its longest cell.
    needs = [
        min(max(map(len, " ".join(column).split()), default=1), LONGEST_WORD)
        + math.sqrt(max(map(len, column)))
        for column in zip(*_cells(table, str), strict=True)
    ]
    columns = "".join(
        rf">{{\raggedright\arraybackslash}}p{{\dimexpr{need / sum(needs):.3f}\linewidth-2\tabcolsep}}"
        for need in needs
    )
    lines = [
        r"% \usepackage{array, booktabs, longtable}",
        r"{\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{longtable}}{{{columns}}}",
        rf"\caption{{{_as_latex_text(caption)}}} \\" if caption else "",
        r"\toprule",
        header.removesuffix(r" \addlinespace"),
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{longtable}}",
    ]
    return "".join(f"{line}\n" for line in lines if line)


def _as_markdown_text(text: str) -> str:
    return MARKDOWN_MARKS.sub(r"\\\g<0>", text)


def _as_latex_text(text: str) -> str:
    encoded = _latex.unicode_to_latex(text).replace("|", r"\textbar{}")
    encoded = re.sub(r"-(?=-)", "-{}", encoded)  # or two would join into a dash
    encoded = encoded.replace(r"{\_}", r"\_\allowbreak{}").replace("=", r"=\allowbreak{}")
    return f"{{}}{encoded}" if encoded.startswith(("[", "*")) else encoded  # or they would belong to \\


def _cells(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [table.columns, *table.astype(object).where(table.notna(), "").itertuples(index=False)]
    return [[escape(" ".join(str(cell).split())) for cell in row] for row in rows]
