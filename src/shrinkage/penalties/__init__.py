"""Penalties. Each gives its value, its proximal operator, its dual norm and its conjugate."""
