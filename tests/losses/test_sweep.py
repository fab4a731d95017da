"""The start of the long sweep under other losses, and the problems that it found hard."""

import sweep


def test_seeded_problems_of_every_kind():
    for seed in range(48, 168):
        sweep.check_loss(seed)


def test_coordinate_descent_meets_an_elastic_nets_gap():
    sweep.check_loss(57, [320])


def test_a_hessian_takes_over_where_classes_that_step_in_turn_stall():
    sweep.check_loss(7825, [320, 450])


def test_the_line_search_allows_for_terms_that_cancel():
    sweep.check_loss(16946)
    sweep.check_groups(24341)


def test_a_class_may_have_no_coefficient_that_moves():
    sweep.check_loss(2521)
