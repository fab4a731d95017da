"""Losses, each half a unit deviance. One file for each, which reads like its formula."""
