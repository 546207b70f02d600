import threading
import time

import pytest

from bci_stream.therapy.driver import Stage
from bci_stream.therapy.patients import Patient
from tests.therapy.course import SIGNAL, open_fast


@pytest.fixture
def patient():
    patient = Patient("P01")
    patient.create("right")
    return patient


@pytest.fixture
def treat():
    """Runs a patient's whole session on those events at full speed, and returns its `Therapy`.

    Among the events may be functions, which are called with the `Therapy`.
    """

    def run(patient, events, signal=SIGNAL, **options):
        started = threading.Event()

        def played():
            started.wait()
            for event in events:
                if callable(event):
                    event(therapy)
                else:
                    yield event

        therapy = open_fast(patient, played(), signal, **options)
        therapy.first_notice = therapy.notice
        driver = therapy.driver
        therapy.begin()
        therapy.start_run()
        started.set()
        while driver.stage != Stage.SUMMARY:
            therapy.tick()
            time.sleep(0.02)
        if driver.error:
            raise driver.error
        return therapy

    return run
