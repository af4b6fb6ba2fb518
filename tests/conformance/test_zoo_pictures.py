"""The whole zoo's reports and diagrams, in Chromium."""

import pytest

from tests.browsers import browser, visit
from tests.pictures.measuring import assert_connections_are_drawn, assert_fits
from tests.support import ZOO, example

__all__ = ["browser", "visit"]


@pytest.mark.parametrize("name", ZOO)
def test_no_report_is_wider_than_the_window(visit, name):
    assert_fits(visit(example(name).report()))


@pytest.mark.parametrize("depth", [1, 2, 9])
def test_every_connection_is_drawn_or_is_inside_a_box(visit, depth):
    assert_connections_are_drawn(visit, depth)
