import importlib
import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent
os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
os.environ["WAKEPY_FAKE_SUCCESS"] = "1"  # tests leave the desktop's power management alone
settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
# No test opens a window unasked, and those that ask draw off the screen.
# Over SSH, the commands and their subprocesses take the lack of DISPLAY as no screen on Windows and macOS too.
os.environ |= {"QT_QPA_PLATFORM": "offscreen", "SSH_CONNECTION": "test"}
for name in "DISPLAY", "WAYLAND_DISPLAY":
    os.environ.pop(name, None)
try:
    importlib.import_module("PyQt6.QtWidgets")
    pytest_plugins = ["pytestqt.plugin"]
except ImportError:  # a bare Linux server lacks the system libraries that Qt loads
    collect_ignore = ["display"]


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    os.environ["BCI_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["HF_HOME"] = str(tmp_path_factory.mktemp("hub"))
    # Streams stay on this computer, and each test process sees only its own.
    loopback = (ROOT / "bci_stream/lsl/loopback.cfg").read_text()
    settings_file = tmp_path_factory.mktemp("lsl") / "lsl_api.cfg"
    settings_file.write_text(loopback.replace("[lab]", f"[lab]\nSessionID = test{os.getpid()}"))
    os.environ["LSLAPICFG"] = str(settings_file)


@pytest.fixture(autouse=True)
def _own_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BCI_PATIENTS_DIR", str(tmp_path / "patients"))
    handlers = {
        number: signal.getsignal(number) for number in signal.Signals if number.name[3:] in ("INT", "TERM", "HUP")
    }
    settings_file = os.environ["LSLAPICFG"]
    yield
    os.environ["LSLAPICFG"] = settings_file
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture(scope="session")
def sim_data(tmp_path_factory):
    """A data folder with the first six simulated patients."""
    from bci_stream.recordings.sim import write_patient

    data = tmp_path_factory.mktemp("data")
    for number in range(1, 7):
        write_patient(data / "sim" / f"ID{number:02d}", number)
    return data


@pytest.fixture
def one_run(sim_data, tmp_path):
    """The folder of one run, laid out as UET175, for a test to change."""
    folder = tmp_path / "données d'essai" / "uet175" / "Data_UET175" / "ID01" / "day one"
    folder.mkdir(parents=True)
    for file in (sim_data / "sim/ID01/Session1").glob("Run1_*"):
        shutil.copy(file, folder)
    return folder


@pytest.fixture(scope="session")
def real_data():
    if not (ROOT / "replay_data/eegmmidb").exists():
        pytest.skip("needs replay_data/eegmmidb")
    return ROOT / "replay_data"


@pytest.fixture(scope="session")
def small_reve(tmp_path_factory):
    from tests.references import write_reve

    return write_reve("reve-small-test", tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="session")
def sim_run(sim_data, tmp_path_factory):
    """A finished `riemann` run on the simulated patients."""
    from bci_offline.training import train
    from bci_stream.decoder.design import Design

    return train(Design(model="riemann"), "sim", cv="3", data=sim_data, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def terminal():
    """A stimulator's end of a serial port."""
    from tests.therapy.devices import Terminal

    terminal = Terminal()
    yield terminal
    terminal.unplug()


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, and gives its exit status, stdout and stderr."""
    from importlib.metadata import entry_points

    def run(command, *args):
        (entry,) = entry_points(group="console_scripts", name=command)
        with pytest.raises(SystemExit) as stop:
            entry.load()([str(arg) for arg in args])
        return stop.value.code or 0, *capsys.readouterr()

    yield run
    from bci_models.base import log

    log.handlers, log.propagate = [], True
