"""`bci-offline`."""

from bci_offline.commands import analyses, patients, recordings, starter, train
from bci_stream.commands import shell

app = shell.new_app()
app.info.help = "Train, audit and compare decoders, and look after patients' records."
app.info.epilog = "\b\nExample:\n  bci-offline train --model riemann --dataset sim"
for command in (
    recordings.inspect,
    train.train,
    starter.starter,
    analyses.audit,
    analyses.evaluate,
    analyses.compare,
    analyses.study,
    recordings.erd,
    analyses.benchmark,
    patients.patient,
    patients.calibrate,
    patients.report,
):
    summary = (command.__doc__ or "").partition("\n")[0]
    app.command(short_help=summary)(command)  # a short help that is given is wrapped, and never cut off


def main(args: list[str] | None = None) -> None:
    """Run `bci-offline` with these arguments, or with those of the process."""
    shell.run(app, args)
