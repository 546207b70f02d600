"""The order of a run's cues."""

import math
import random
from collections import Counter, deque
from collections.abc import Mapping

MAX_RUNNING = 3


class CueOrder:
    """Deals cues in a random order in which no class comes more than three times running.

    It deals one at a time, because a trial may be given again, and it remembers the last cues from run to run.
    """

    def __init__(self) -> None:
        self._left = Counter[str]()
        self._last: deque[str] = deque(maxlen=MAX_RUNNING)

    def __len__(self) -> int:
        return self._left.total()

    def refill(self, counts: Mapping[str, int]) -> None:
        """Begin a run with that many cues of each class."""
        self._left = Counter(counts)

    def put_back(self, label: str) -> None:
        """Add a cue that is to be given again."""
        self._left[label] += 1

    def count_in(self, label: str) -> None:
        """Take note of a cue that was given outside the run."""
        self._last.append(label)

    def deal(self) -> str:
        """The next cue. If all that are left would come a fourth time, an extra cue of another class goes between."""
        allowed = [label for label in self._left if self._running(label) < MAX_RUNNING]
        due = [label for label in allowed if self._left[label]]
        if not due:
            label = random.choice(allowed)
        else:
            label = min(due, key=self._room)
            if self._room(label) >= MAX_RUNNING:
                # A class with little room comes sooner, or the end of each run could be foreseen.
                weights = [self._left[each] / math.sqrt(self._room(each)) for each in due]
                (label,) = random.choices(due, weights)
            self._left[label] -= 1
        self.count_in(label)
        return label

    def _running(self, label: str) -> int:
        """How many times running that class has just come."""
        return next((n for n, last in enumerate(reversed(self._last)) if last != label), len(self._last))

    def _room(self, label: str) -> int:
        """How many more cues of that class would fit between the others that are left."""
        n_others = len(self) - self._left[label]
        return MAX_RUNNING * (n_others + 1) - self._running(label) - self._left[label]
