"""A report as one HTML file that needs no script and no network. All text that goes in is escaped."""

import base64
import io
import re
import warnings
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from bci_stream import storage
from bci_stream.report import wording
from bci_stream.report.plots import GREY, as_text

NOTICE = "Research software, not a medical device."
REPORT = "report.html"
FIGURES = "figures"
_STYLE = Path(__file__).with_name("page.css")
_LONG_CELL = 24
_HALF_WIDTH_IN = 4  # narrower figures stand side by side
_FIGURE_SCALE = 0.85  # so that matplotlib's 10-point letters are a little smaller than the page's


@dataclass(frozen=True)
class Tile:
    """One large figure at the top of a page. A `faint` one is not established, and is drawn in grey."""

    title: str
    value: str
    note: str = ""
    faint: bool = False


class Page:
    """A report, built from top to bottom. An empty heading continues the section above."""

    def __init__(self, title: str, caveat: str = "", subtitle: str = "") -> None:
        self._title = title
        self._caveat = caveat
        self._parts = [_tag("h1", title), _tag("p", subtitle, "subtitle"), _tag("p", caveat, "caveat")]
        self._ending = f"<footer>{NOTICE}</footer>"
        self._svgs: dict[str, bytes] = {}

    def tiles(self, *tiles: Tile) -> None:
        """Add a row of large figures."""
        self._parts.append('<div class="tiles">')
        for tile in tiles:
            value = _tag("p", tile.value, "value faint" if tile.faint else "value")
            self._parts.append(f"<div>{_tag('h3', tile.title)}{value}{_tag('p', tile.note, 'note')}</div>")
        self._parts.append("</div>")

    def warn(self, *sentences: str) -> None:
        """Add what the reader must know before they trust the figures."""
        self._parts += [_tag("p", sentence, "warning") for sentence in sentences]

    def text(self, heading: str, *paragraphs: str, table: pd.DataFrame | None = None) -> None:
        """Add paragraphs, and a table below them. Empty ones are left out."""
        self._parts.append(_tag("h2", heading))
        self._parts += [_tag("p", paragraph) for paragraph in paragraphs]
        if table is not None and len(table):
            self._parts.append(_table(table))

    def figure(self, heading: str, figure: Figure, caption: str = "", name: str | None = None) -> None:
        """Add a figure. With a `name`, it is also saved beside the page, as `figures/NAME.svg`."""
        if name and self._caveat:  # the file will travel without the page
            figure.text(0.99, 0, as_text(self._caveat), ha="right", va="top", size=8, color=GREY)
        svg = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # about glyphs that a name needs and the font lacks
            figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
        if name:
            self._svgs[name] = svg.getvalue()
        source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
        width = f"width: {_FIGURE_SCALE * figure.get_figwidth():.2f}in"
        image = f'<img src="{source}" style="{width}" alt="{escape(heading or caption)}">'
        kind = "half" if figure.get_figwidth() < _HALF_WIDTH_IN else "whole"
        self._parts.append(f'<figure class="{kind}">{_tag("h2", heading)}{image}{_tag("figcaption", caption)}</figure>')

    def fold(self, heading: str) -> None:
        """End the page that is printed. What is added from here on shows only when the reader opens it."""
        self._parts.append(f"{self._ending}<details>{_tag('summary', heading)}")
        self._ending = "</details>"

    def save(self, path: Path) -> Path:
        """Write the page and its named figures, and return its path."""
        for name, svg in self._svgs.items():
            (path.parent / FIGURES).mkdir(exist_ok=True)
            storage.write_whole(path.parent / FIGURES / f"{name}.svg", svg)
        lines = [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(self._title)}</title><style>{_STYLE.read_text(encoding='utf-8')}</style></head><body>",
            *filter(None, self._parts),
            f"{self._ending}</body></html>",
        ]
        storage.write_whole(path, "\n".join(lines))
        return path


def _tag(name: str, text: str, kind: str = "") -> str:
    """An element that holds the text, or nothing without text. Words between backticks are set as code."""
    if not text:
        return ""
    content = re.sub(r"`([\w ./-]+)`", r"<code>\1</code>", escape(text))
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{content}</{name}>"


def _table(table: pd.DataFrame) -> str:
    """Columns of numbers stand to the right."""
    kinds = ["number" if pd.api.types.is_numeric_dtype(dtype) else "words" for dtype in table.dtypes]
    columns = [(str(name), kind) for name, kind in zip(table.columns, kinds, strict=True)]
    rows = ["".join(f'<th class="{kind}">{escape(name)}</th>' for name, kind in columns)]
    for values in table.itertuples(index=False):
        rows.append("".join(_cell(*column, value) for column, value in zip(columns, values, strict=True)))
    return f'<div class="table"><table><tr>{"</tr><tr>".join(rows)}</tr></table></div>'


def _cell(column: str, kind: str, value: Any) -> str:
    """Only a long text is broken into lines."""
    text = "" if pd.isna(value) else str(value)
    if text and isinstance(value, float):
        text = wording.p_value(value) if column == "p" else wording.number(value)
    return f'<td class="{"long" if len(text) > _LONG_CELL else kind}">{escape(text)}</td>'
