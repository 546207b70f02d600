"""Learning a patient: their decoder, their attempts, and the versions of what was learnt."""
