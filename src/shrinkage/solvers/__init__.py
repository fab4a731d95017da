"""Plain functions from a design and a penalty to a path, one algorithm a file."""
