"""The ways in which a trigger reaches a device."""
