"""Research formats that hold one array and one affine."""
