"""`TableModel`, and the choices of the default fit."""
