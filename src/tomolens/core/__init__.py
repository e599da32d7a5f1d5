"""The types that every layer shares. Arrays are (slice, row, column), coordinates LPS mm, values HU."""
