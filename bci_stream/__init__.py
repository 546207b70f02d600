"""The runtime, and all that training shares with it."""
