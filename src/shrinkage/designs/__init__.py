"""The data as solvers see it.

A `Block` (dense or sparse) is some rows, with the few operations that solvers need. A `Source` (memory, a
stream, a Dask collection) runs a function over its blocks and merges the results. A `Design` deals a source's
rows into cells and keeps one summary for each. A `RowSet` is a choice of cells: all rows, or one side of a fold.
"""
