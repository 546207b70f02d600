"""How often the audit is right on simulated cohorts where the cause is known: `[SEEDS [CAUSE...]]`."""

import contextlib
import io
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bci_models.catalog import Recipe
from bci_offline.audit import audit
from bci_offline.training import train
from bci_stream.decoder.design import Design
from tests.offline.cohorts import VERDICTS, write_cohort


def verdict(cause, seed):
    """Broadband decoders. EEGNet learns the slow causes, but needs many more trials than these for ERD."""
    design = Design(model="riemann", band_hz=(0.5, 45), window_s=(0, 4)) if cause == "erd" else Design(model="eegnet")
    recipe = Recipe(epochs=5, warmup_epochs=1, learning_rate=1e-2, batch_size=16)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        cohort = write_cohort(Path(scratch, "cohort"), cause, seed)
        return audit(train(design, str(cohort), recipe=recipe, cv="2", out=Path(scratch, "run")))


if __name__ == "__main__":
    for cause in sys.argv[2:] or VERDICTS:
        results = [verdict(cause, seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 20)]
        accuracy = sum(each["accuracy"] for each in results) / len(results)
        verdicts = dict(Counter(each["verdict"] for each in results))
        print(f"{cause}, which should be {VERDICTS[cause]}: {verdicts}; mean accuracy {accuracy:.2f}", flush=True)
