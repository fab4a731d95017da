"""Anderson extrapolation: the affine combination of recent iterates whose combined step has the least norm."""

from shrinkage.arrays import Floats
from shrinkage.runtime.compiler import helper, vectorized

# Steps combined by each extrapolation.
MEMORY = 4
# Late steps are nearly parallel; this much is added to their squares to keep the system definite.
DAMPING = 1e-10


@vectorized
def _step_product(history: Floats, a: int, b: int) -> float:
    total = 0.0
    for j in range(history.shape[1]):
        total += (history[a + 1, j] - history[a, j]) * (history[b + 1, j] - history[b, j])
    return total


@helper
def extrapolate(history: Floats, system: Floats, out: Floats) -> bool:
    """From MEMORY + 1 iterates in rows; `system` is (MEMORY, MEMORY + 1) scratch. False if they have stopped."""
    for a in range(MEMORY):
        for b in range(a + 1):
            system[a, b] = system[b, a] = _step_product(history, a, b) * (1 + DAMPING * (a == b))
        system[a, MEMORY] = 1.0
    for a in range(MEMORY):  # Gauss–Jordan.
        if not system[a, a] > 0:
            return False
        for b in range(MEMORY):
            ratio = system[b, a] / system[a, a] if b != a else 0.0
            for c in range(MEMORY + 1):
                system[b, c] -= ratio * system[a, c]
    total = 0.0
    for a in range(MEMORY):
        total += system[a, MEMORY] / system[a, a]
    for j in range(len(out)):
        out[j] = 0.0
        for a in range(MEMORY):
            out[j] += system[a, MEMORY] / (system[a, a] * total) * history[a + 1, j]
    return bool(total > 0)
