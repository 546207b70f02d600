"""The subcommands of `bci-offline`. They import lazily, so that `--help` is quick."""
