"""Methods that need no training. Each maps (channel, row, column) HU as a network would."""
