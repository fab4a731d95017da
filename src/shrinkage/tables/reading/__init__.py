"""Files and data frames to batches of cells, and cells to numbers, dates and labels."""
