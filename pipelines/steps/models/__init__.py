"""From features to a published model: trials, training and the gate."""
