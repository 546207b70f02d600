"""Numbers and lists as a report's sentences and tables write them."""

from collections.abc import Iterable

from bci_stream.dsp.events import HANDS


def number(value: float) -> str:
    """Three decimals, with no minus sign before zero."""
    return f"{value:z.3f}"


def p_value(p: float) -> str:
    """A p-value for a table. It is never rounded to zero."""
    return "< 0.001" if p < 0.001 else number(p)


def p_clause(p: float) -> str:
    """A p-value for a sentence."""
    return f"p {p_value(p)}" if p < 0.001 else f"p = {p_value(p)}"


def signed(percent: float) -> str:
    """A change in whole percent, with its sign and without the percent sign."""
    return f"{percent:+.0f}" if round(percent) else "0"


def change_interval(low: float, high: float) -> str:
    """The interval of a change in percent. A few trials give one that is too wide to mean anything."""
    return f"{signed(low)} to {signed(high)}" if high < 500 else "too few trials"


def counted(count: int, noun: str) -> str:
    """A count and its noun, such as `1 trial` or `2 trials`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Iterable[str]) -> str:
    """Items as in `a, b and c`."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def cue_name(label: str) -> str:
    """A class as a heading, such as `Right hand` or `Rest`."""
    return f"{label.capitalize()} hand" if label in HANDS else label[:1].upper() + label[1:]
