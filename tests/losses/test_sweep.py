"""The start of the long sweep under other losses, and the problems that it found hard."""

import sweep


def test_seeded_problems_of_every_kind():
    for seed in range(48, 168):
        sweep.check_loss(seed)


def test_coordinate_descent_meets_an_elastic_nets_gap():
    sweep.check_loss(57, [320])
