"""The group lasso and the multi-task lasso."""
