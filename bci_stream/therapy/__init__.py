"""A patient's course: their record, the protocol, the cues, what their decoder learns, and triggers."""
