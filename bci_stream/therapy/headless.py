"""A patient's session with nobody at the controls: each run starts as soon as it can."""

import time
from collections.abc import Callable

from bci_models.base import log
from bci_stream.session.decisions import Decision
from bci_stream.session.results import Summary
from bci_stream.therapy.driver import Stage, Writer
from bci_stream.therapy.rulings import Ruling
from bci_stream.therapy.therapy import Therapy


def run_unattended(
    therapy: Therapy, *writers: Writer, on_decision: Callable[[Decision], object] = lambda decision: None
) -> Summary:
    """Run a whole session, write its reports, and return its summary."""
    driver = therapy.driver
    therapy.begin(*writers)
    if not therapy.own_cues:
        therapy.start_run()
    while driver.stage != Stage.SUMMARY:
        for event in therapy.tick():
            if isinstance(event, Decision):
                on_decision(event)
            elif isinstance(event, Ruling) and event.decision.rewarded and therapy.options.arms:
                log.info("%s", f"Not stimulated: {event.withheld}." if event.withheld else "Stimulated.")
        driver.presenter.shown(driver.now_s())
        therapy.resume()
        if therapy.can_start:
            therapy.start_run()
        time.sleep(0.02)
    if driver.error:
        raise driver.error
    assert driver.summary
    return driver.summary
