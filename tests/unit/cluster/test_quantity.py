from decimal import Decimal

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.quantity import parse_quantity


@pytest.mark.parametrize(
    ("text", "value"),
    [(4, 4), ("3500m", "3.5"), ("1k", 1000), ("1.5Gi", 3 << 29), ("1e3", 1000), ("1E", 10**18), ("5n", "5e-9")],
)
def test_a_quantity(text, value):
    assert parse_quantity(text) == Decimal(value)


@pytest.mark.parametrize("text", ["", "Gi", "1ki", "16GB", "1,5", "NaN", "1e9999999"])
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)
