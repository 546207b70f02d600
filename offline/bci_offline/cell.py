"""One cross-validation as it is asked for, and its epochs and plan."""

import re
from collections.abc import Sequence
from pathlib import Path

from bci_models.base import UserError, log
from bci_models.catalog import Recipe, Stored
from bci_models.families import family_named
from bci_offline import folds
from bci_offline.runs import DataLocation, Plan, versions
from bci_stream.decoder.design import Design
from bci_stream.decoder.epochs import Epochs
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.cohort import Observer, cut_epochs
from bci_stream.recordings.datasets import DATA, Data, is_named, open_dataset
from bci_stream.recordings.memory import IN_MEMORY
from bci_stream.recordings.recording import Dataset


class Cell(Stored):
    """One cross-validation: a design, its data, its recipe and its folds. A study is a grid of these."""

    design: Design
    dataset: str
    recipe: Recipe
    cv: str = "5"
    subjects: tuple[str, ...] = ()
    data: Path = DATA
    setup: Setup = Setup()

    def check(self) -> None:
        """Refuse what can be refused before any data is read."""
        self.design.check()
        folds.check_cv(self.cv)

    def cohort(self) -> Dataset:
        """The dataset that it names."""
        return open_cohort(self.dataset, self.data, self.setup, self.design.asr)

    def prepare(self, cohort: Dataset, observer: Observer | None = None) -> tuple[Plan, Epochs]:
        """Cut the cohort's epochs and plan the folds. The observer sees the recordings as they are read."""
        subjects = sorted(set(cohort.subjects(self.subjects)))
        epochs = cut_epochs(cohort, subjects, self.design, observer, self.setup)
        epochs, splits = folds.split(epochs, self.cv, self.recipe.seed, one_person=len(subjects) == 1)
        plan = Plan(
            dataset=cohort.name,
            trials=self.design.trials,
            decoder=epochs.card,
            recipe=self.recipe,
            cv=self.cv,
            folds=tuple(splits),
            subjects=tuple(subjects),
            setup=self.setup,
            data_sha256=epochs.data_sha256,
            versions=versions(),
            origin=DataLocation(dataset=self.dataset, data=self.data.absolute()),
        )
        return plan, epochs


def recipe_for(model: str, **settings: float | None) -> Recipe:
    """A model's own recipe, with those of the settings that are not None in place of its own."""
    given = {name: value for name, value in settings.items() if value is not None}
    return Recipe.model_validate(given).fill_unset(family_named(model).recipe)


def names_of(subjects: Sequence[str | int]) -> tuple[str, ...]:
    """Subjects' names, from a list of names or numbers, or from one text with commas."""
    listed = subjects.split(",") if isinstance(subjects, str) else subjects
    names = (str(subject).strip() for subject in listed)
    return tuple(filter(None, names))


def location_of(dataset: Data) -> str:
    """A dataset's name, or its path from any working folder."""
    if not isinstance(dataset, str | Path):
        return IN_MEMORY
    if isinstance(dataset, str) and is_named(dataset):
        return dataset
    return str(Path(dataset).absolute())


def open_cohort(dataset: Data, data: Path, setup: Setup, asr: bool = False) -> Dataset:
    """A dataset by its name, at its path or in memory, cleaned with ASR if that is asked for."""
    if isinstance(dataset, list | tuple) and len(dataset) > 1:
        log.warning("A list is taken as one person's recordings. For several people, give {name: recordings}.")
    return cleaned_if(asr, open_dataset(dataset, data, setup))


def cohort_of(plan: Plan, data: Data | None = None) -> Dataset:
    """The dataset of an earlier run. `data` is where it has moved to, or the same objects if it was in memory."""
    dataset, folder = data_of(plan, data)
    return open_cohort(dataset, folder, setup_of(plan, dataset), plan.decoder.preprocessing.asr)


def setup_of(plan: Plan, dataset: Data) -> Setup:
    """The setup of an earlier run. If the paths no longer show its subjects, they are taken from its list of files."""
    if plan.setup.layout or is_named(plan.origin.dataset) or not isinstance(dataset, str | Path):
        return plan.setup
    try:
        open_dataset(dataset, setup=plan.setup).subjects(plan.subjects)
    except UserError:
        keys = [re.fullmatch(r"(.*?): (.*?)(?:#\d+)?: .*", key) for key in plan.data_sha256]
        return plan.setup.model_copy(update={"stored_subjects": tuple((key[2], key[1]) for key in keys if key)})
    return plan.setup


def data_of(plan: Plan, data: Data | None) -> tuple[Data, Path]:
    """The dataset that `cohort_of` opens, and the folder of the datasets that have names."""
    origin = plan.origin
    if is_named(origin.dataset) and isinstance(data, str | Path):
        return origin.dataset, Path(data)
    if data is not None:
        return data, origin.data
    if origin.dataset == IN_MEMORY:
        raise UserError("This run was trained on objects in memory. Give the same ones again, as in data=people.")
    return origin.dataset, origin.data


def cleaned_if(asr: bool, cohort: Dataset) -> Dataset:
    """The cohort, cleaned with ASR if that is asked for."""
    if not asr:
        return cohort
    from bci_offline.asr import Cleaned

    return Cleaned(cohort)
