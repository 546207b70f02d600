"""Orchestration of offline work: folds, runs and `bci-offline`."""
