"""The commands `bci-replay` and `bci-live`. They import lazily, so that `--help` is quick."""
