"""Lab Streaming Layer: finding and reading streams, playing recordings onto them, and outlets."""
