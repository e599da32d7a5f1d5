"""Finding organs by their HU and shape, without a network."""
