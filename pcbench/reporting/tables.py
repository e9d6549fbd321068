"""Tables, described once and written for the terminal, pages and papers."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import rich.box
import rich.table
from rich.text import Text

from pcbench.console import console, say
from pcbench.runs.files import Row, write_csv, write_text

_LATEX = {character: rf"\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, a bracket or a star would be read as its argument
    "*": "{*}",
    "±": r"$\pm$",
    "–": "--",
    "\n": " ",
}


@dataclass(frozen=True)
class Entry:
    text: str
    note: str = ""
    """Shown beside it in smaller type: an interval, say."""
    strong: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Entry]]
    caption: str = ""
    text_columns: int = 1
    """How many of the leading columns hold names rather than figures."""
    records: list[Row] = field(default_factory=list)
    """The same content unrounded, for CSV."""

    def print(self) -> None:
        """Headings wrap and figures never do; a terminal that is too narrow loses the notes."""
        for notes in (True, False):
            rows = [[_terminal_text(entry, notes) for entry in row] for row in self.rows]
            widths = [
                max(Text(line).cell_len for line in (*heading.split(), *map(str, texts)))
                for heading, *texts in zip(self.columns, *rows, strict=True)
            ]
            width = sum(widths) + 3 * (len(widths) - 1)
            if width <= console.width or not console.is_terminal:
                break
        table = rich.table.Table(
            box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False, width=width
        )
        for heading, own_width, side in zip(self.columns, widths, self._alignment, strict=True):
            table.add_column(
                Text(heading), justify="left" if side == "l" else "right", width=own_width
            )
        for row in rows:
            table.add_row(*row)
        console.print(Text(f"\n{self.title}", style="bold"), soft_wrap=True)
        console.print(table, crop=False)
        if self.caption:
            say(self.caption)

    def markdown(self) -> str:
        def line(entries: list[Entry]) -> str:
            texts = [re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", _plain(entry)) for entry in entries]
            marked = [f"**{t}**" if e.strong else t for t, e in zip(texts, entries, strict=True)]
            return "| " + " | ".join(marked).replace("\n", " ") + " |\n"

        rule = "".join("|:--" if side == "l" else "|--:" for side in self._alignment) + "|\n"
        return line(list(map(Entry, self.columns))) + rule + "".join(map(line, self.rows))

    def latex(self) -> str:
        def line(entries: list[Entry]) -> str:
            texts = [_plain(entry).translate(str.maketrans(_LATEX)) for entry in entries]
            marked = [
                rf"\textbf{{{t}}}" if e.strong else t for t, e in zip(texts, entries, strict=True)
            ]
            return " & ".join(marked) + " \\\\\n"

        return (
            f"% needs \\usepackage{{booktabs}}\n\\begin{{tabular}}{{{self._alignment}}}\n"
            f"\\toprule\n{line(list(map(Entry, self.columns)))}\\midrule\n"
            f"{''.join(map(line, self.rows))}\\bottomrule\n\\end{{tabular}}\n"
        )

    def save(self, folder: Path, stem: str) -> None:
        """A table without rows has no files, so that none from before is taken for it."""
        csv, markdown, latex = (folder / f"{stem}.{kind}" for kind in ("csv", "md", "tex"))
        if self.rows:
            write_csv(csv, self.records)
            write_text(markdown, self.markdown())
            write_text(latex, self.latex())
        else:
            for path in (csv, markdown, latex):
                path.unlink(missing_ok=True)

    @property
    def _alignment(self) -> str:
        return ("l" * self.text_columns).ljust(len(self.columns), "r")


def _plain(entry: Entry) -> str:
    return f"{entry.text} ({entry.note})" if entry.note else entry.text


def _terminal_text(entry: Entry, with_note: bool) -> Text:
    note = f" ({entry.note})" if entry.note and with_note else ""
    return Text.assemble((entry.text, "bold" if entry.strong else ""), (note, "dim"))
