"""The running mean with which evidence is pooled over trials."""

from dataclasses import dataclass

from bci_models.base import Array

HALF_LIFE_TRIALS = 6  # one trial can't tell the hands apart, and a patient who has changed should not wait long


@dataclass(frozen=True)
class RunningMean:
    """An exponentially weighted mean. A prior of one trial at zero keeps the first trial from deciding alone."""

    total: Array | float = 0.0
    weight: float = 0.0

    def add_trial(self, value: Array | float) -> "RunningMean":
        """Return the mean with one more trial."""
        decay = 0.5 ** (1 / HALF_LIFE_TRIALS)
        return RunningMean(decay * self.total + value, decay * self.weight + 1)

    @property
    def value(self) -> Array | float:
        """The mean."""
        return self.total / (self.weight + 1)
