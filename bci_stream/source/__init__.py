"""What files, LSL and the simulated patient share as sources of EEG: columns, units, markers and XDF."""
