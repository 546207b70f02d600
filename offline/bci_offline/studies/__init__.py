"""Grids of cross-validations, and running their folds in parallel."""
