"""The lasso, the elastic net and bounds: penalties that are quadratic between breakpoints."""
