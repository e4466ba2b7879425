import numpy as np
import pyarrow as pa

from windowshop.models.data.price_levels import Coding


def test_price_levels_follow_equation_3_within_each_category():
    prices = np.array([10, 12.4, 15, 20, 1000, 7, np.nan, 99, 1])
    categories = np.array([1, 1, 1, 1, 2, 3, 1, 1, 1])
    known = np.arange(9) < 7  # the last two lie outside the range, and do not stretch it
    coding = Coding.fit([None, "1", "2", "3"], pa.array(map(str, categories)), prices, known, 10)
    assert coding.price_levels(prices, categories).tolist() == [1, 3, 6, 10, 6, 6, 0, 10, 1]
