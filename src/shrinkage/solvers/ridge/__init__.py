"""Ridge, least squares and the Gaussian posterior: quadratic penalties."""
