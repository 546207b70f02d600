"""The clinical scales that the program knows, and which scores are possible on them."""

import datetime
import re

from bci_models.base import UserError
from bci_stream.therapy.record import Score

SCALE_MAXIMA = {"Fugl-Meyer (arm)": 66, "ARAT": 57, "Box and Block": 150, "Modified Ashworth": 4}
"""Each of these scales starts at 0."""
EARLIEST_DATE = datetime.date(2000, 1, 1)


def get_maximum(scale: str) -> int | None:
    """Return the highest score on `scale`, whatever its case and punctuation, or None for an unknown scale."""
    maxima = {_normalize_name(name): maximum for name, maximum in SCALE_MAXIMA.items()}
    maxima["fuglmeyer"] = maxima["fuglmeyerarm"]
    return maxima.get(_normalize_name(scale))


def is_in_range(score: Score) -> bool:
    """Return whether the value is possible on its scale. Any is on an unknown scale."""
    maximum = get_maximum(score.scale)
    return maximum is None or 0 <= score.value <= maximum


def check_score(score: Score) -> None:
    """Raise a `UserError` for a new score whose value or date is impossible. Stored scores are never checked so."""
    if not is_in_range(score):
        raise UserError(f"A score on {score.scale} is from 0 to {get_maximum(score.scale)}, not {score.value:g}.")
    if not EARLIEST_DATE <= score.date <= datetime.date.today():
        raise UserError(f"The date {score.date} is in the future, or too long ago.")


def _normalize_name(scale: str) -> str:
    return re.sub(r"[\W_]+", "", scale.casefold())
