"""Fitting one decoder on given trials, scoring it, saving it and finding it again."""
