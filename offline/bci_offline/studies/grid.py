"""A study's TOML file, and the cells that it stands for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from bci_models.base import UserError, log
from bci_models.catalog import RANDOM, Mode, Stored
from bci_models.families import family_named
from bci_offline.cell import Cell, location_of, recipe_for
from bci_stream import storage
from bci_stream.decoder.design import Design
from bci_stream.dsp.events import HANDS
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.datasets import DATA

PACKAGED = Path(__file__).with_name("packaged")
MAX_CELLS = 2000
T = TypeVar("T")
Axis = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]
Pairs = Annotated[
    tuple[tuple[float, float] | None, ...],
    BeforeValidator(
        lambda value: [value] if isinstance(value, list) and value and not isinstance(value[0], list) else value
    ),
    Field(min_length=1),
]
RECIPE_AXES = ("epochs", "batch_size", "learning_rate", "weight_decay", "warmup_epochs")
AXES = ("dataset", "model", "mode", "channels", "window", "band", "asr", "cv", *RECIPE_AXES, "seed")


class Analysis(Stored):
    """One table of a study. Every combination of its axes is a cell, and analyses with one name share the table."""

    name: str = Field(pattern=r"^[\w-]{1,40}$")
    title: str = ""
    dataset: Axis[str] = ("uet175",)
    model: Axis[str] = ("reve-base",)
    mode: Axis[Mode] = ("lora",)
    channels: Axis[str] = ("all",)
    window: Pairs = (None,)
    band: Pairs = (None,)
    asr: Axis[bool] = (False,)
    cv: Axis[int | str] = (5,)
    seed: Axis[int] = (42,)
    classes: tuple[str, ...] = HANDS
    epochs: Axis[PositiveInt | None] = (None,)
    batch_size: Axis[PositiveInt | None] = (None,)
    learning_rate: Axis[PositiveFloat | None] = (None,)
    weight_decay: Axis[NonNegativeFloat | None] = (None,)
    warmup_epochs: Axis[NonNegativeInt | None] = (None,)
    compare: str | None = None
    tail: bool = False
    evaluate_on: str | None = None

    @field_validator("compare")
    @classmethod
    def _is_an_axis(cls, compare: str | None) -> str | None:
        axes = [axis for axis in AXES if axis != "seed"]
        if compare not in (None, *axes):
            raise ValueError(f"it must be one of {', '.join(axes)}")
        return compare


class Grid(Stored):
    """A study's file: its own analyses, and the other studies that it includes."""

    format: Literal[1] = 1
    include: tuple[str, ...] = ()
    analysis: tuple[Analysis, ...] = ()


@dataclass(frozen=True)
class Overrides:
    """Settings that replace a study's own. `weights` is a path, `random`, or MODEL=PATH pairs."""

    dataset: str | None = None
    model: str | None = None
    mode: Mode | None = None
    weights: str | None = None
    seeds: tuple[int, ...] = ()
    epochs: int | None = None
    subjects: tuple[str, ...] = ()
    evaluate_on: str | None = None
    data: Path = DATA
    setup: Setup | None = None


@dataclass(frozen=True)
class Entry:
    """A cell, with its place in an analysis's table."""

    analysis: Analysis
    place: dict[str, Any]
    cell: Cell


def read_study(name: str, within: tuple[Path, ...] = ()) -> list[Analysis]:
    """The analyses of a packaged study or of a TOML file. `within` holds the files that include this one."""
    path = storage.preset_or_file(name, PACKAGED, "study").resolve()
    if path in within:
        raise UserError(f"{path} includes itself. Remove that from its `include`.")
    grid = storage.settings(path, Grid, storage.read_toml(path))
    analyses = []
    for other in grid.include:
        beside = path.parent / other
        analyses += read_study(str(beside) if beside.is_file() else other, (*within, path))
    analyses += grid.analysis
    if not analyses:
        raise UserError(f"{path} has no [[analysis]]. docs/studies.md shows one.")
    return analyses


def entries(analyses: list[Analysis], given: Overrides) -> list[Entry]:
    """The distinct cells of each analysis, with the given settings in place of the study's own."""
    found: dict[tuple[str, Cell], Entry] = {}
    for analysis in _overridden(analyses, given):
        for values in product(*(getattr(analysis, axis) for axis in AXES)):
            entry = _entry(analysis, dict(zip(AXES, values, strict=True)), given)
            found.setdefault((analysis.name, entry.cell), entry)
            if len(found) > MAX_CELLS:
                raise UserError(f"The study has more than {MAX_CELLS} cells. Split it.")
    backbones = {entry.cell.design.model for entry in found.values() if entry.place["mode"]}
    if given.weights not in (None, RANDOM) and "=" not in str(given.weights) and len(backbones) > 1:
        raise UserError("The study has several backbones. Give --model too, or --weights MODEL=PATH,MODEL=PATH.")
    return list(found.values())


def _overridden(analyses: list[Analysis], given: Overrides) -> Iterator[Analysis]:
    single = {"dataset": given.dataset, "model": given.model, "mode": given.mode, "epochs": given.epochs}
    axes = {axis: (value,) for axis, value in single.items() if value}
    for analysis in analyses:
        target = analysis.evaluate_on
        if target and given.evaluate_on:
            target = given.evaluate_on
        elif target and given.dataset and len(analyses) > 1:
            log.warning(
                "%s is left out, as --dataset doesn't say where to transfer to. Give --evaluate-on.", analysis.name
            )
            continue
        yield analysis.model_copy(update={**axes, "seed": given.seeds or analysis.seed, "evaluate_on": target})


def _weights_for(model: str, weights: str | None) -> str | None:
    if weights and "=" in weights:
        pairs = (pair.partition("=") for pair in weights.split(","))
        weights = {name: path for name, _, path in pairs}.get(model)
    if weights is None or weights == RANDOM:
        return weights
    return str(Path(weights).absolute())


def _entry(analysis: Analysis, place: dict[str, Any], given: Overrides) -> Entry:
    family = family_named(place["model"])
    place |= {
        "mode": place["mode"] if family.pretrained else None,
        "window": place["window"] or family.window_s,
        "cv": str(place["cv"]),
    }
    design = Design(
        model=place["model"],
        mode=place["mode"],
        weights=_weights_for(place["model"], given.weights) if family.pretrained else None,
        channels=place["channels"],
        classes=analysis.classes,
        window_s=place["window"],
        band_hz=place["band"],
        asr=place["asr"],
    )
    cell = Cell(
        design=design,
        dataset=location_of(place["dataset"]),
        recipe=recipe_for(place["model"], **{axis: place[axis] for axis in (*RECIPE_AXES, "seed")}),
        cv=place["cv"],
        subjects=given.subjects,
        data=given.data.absolute(),
        setup=given.setup or Setup(),
    )
    cell.check()
    return Entry(analysis, place, cell)
