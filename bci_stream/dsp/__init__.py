"""Signal processing: from samples as they arrive to cue-locked windows. Nothing here reads the future."""
