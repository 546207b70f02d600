"""The family of the starter, whose features are the rhythms that a session follows all the time."""

from bci_models.base import Array, Tensors, UserError
from bci_models.catalog import MOTOR_BAND_HZ, MOTOR_WINDOW_S, Architecture, Recipe
from bci_models.families.interface import Extractor, Family, Looks, Trainer

_NOT_TRAINED = (
    "The starter is not trained or scored on epochs. Use it with `bci-replay --decoder starter`, rebuild it with "
    "`bci-offline starter`, or choose another model, such as riemann."
)


class Starter(Family):
    """Only its head is here. It reads no window, since it compares a trial with the signal before it."""

    band_hz = MOTOR_BAND_HZ
    window_s = MOTOR_WINDOW_S
    reads_frames = True

    def trainer(
        self, architecture: Architecture, recipe: Recipe, windows: Looks, labels: Array, device: str
    ) -> Trainer:
        raise UserError(_NOT_TRAINED)

    def extractor(self, architecture: Architecture, tensors: Tensors, device: str = "cpu") -> Extractor:
        raise UserError(_NOT_TRAINED)
