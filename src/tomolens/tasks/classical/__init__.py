"""Methods that need no training. Each maps a (row, column) slice of HU to another."""
