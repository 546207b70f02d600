import mne
import pytest

from bci_offline import train
from tests.offline.cohorts import make_raws


@pytest.fixture(autouse=True)
def _quiet_mne():
    with mne.use_log_level("error"):
        yield


@pytest.fixture(scope="session")
def raws():
    """Four simulated people with ERD. Tests copy a `Raw` before they change it."""
    return make_raws("erd", 0, n_subjects=4, n_trials=24)


@pytest.fixture(scope="session")
def memory_run(raws, tmp_path_factory):
    """A `riemann` run on the first three of them."""
    return train("riemann", raws, subjects=["P0", "P1", "P2"], cv=3, out=str(tmp_path_factory.mktemp("memory")))
