"""One module a solver, one function a task: `task(problem) -> Answer`, timed as a whole.

An iterative peer's functions also take `tol`. Given it, they lift iteration limits and early path exit;
without it, they run at the peer's own defaults. An optional `prepare(task, problem)` is not timed.
"""
