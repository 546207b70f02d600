"""Chunks and cues in, outcomes out, and the files that record them."""
