"""The five-dataset benchmark of Lee et al. (MLSP 2025), on our training loop."""
