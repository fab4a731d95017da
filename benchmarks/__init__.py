"""Time shrinkage against its peers, on the same problems and at equal accuracy."""
