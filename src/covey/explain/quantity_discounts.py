"""Detection of prices that depend on the quantity, which would pass for a response to price."""

import numpy as np

from covey.compute.arrays import Floats
from covey.explain.elasticity import PricedLines

_MIN_LOG_PRICE_STEP = 0.02  # A smaller difference may be the rounding of an amount.
_MIN_PAIR_COUNT = 30
_MAX_DAY_DISTANCES = (0, 7, np.inf)  # The closer two purchases, the less their list price differs.
_MIN_CONCORDANCE, _MIN_STRICT_CONCORDANCE = 0.85, 0.995
_MIN_PLAUSIBLE_ELASTICITY = -4
_MAX_STEP_RATIO = 3


def has_quantity_discounts(lines: PricedLines, day_numbers: Floats) -> bool:
    """Compare consecutive purchases of one product at different prices.

    Under quantity discounts the cheaper is nearly always the larger. Demand can cause that too, so
    one more sign is required: the difference in units is too large for the difference in price, or
    there is no exception although the units at one price vary almost as much.
    """
    order = np.lexsort((day_numbers, lines.products))
    product_steps, day_steps, price_steps, unit_steps = (
        np.diff(values[order])
        for values in (lines.products, day_numbers, lines.log_prices, np.log(lines.units))
    )
    has_price_step = np.abs(price_steps) > _MIN_LOG_PRICE_STEP
    for max_days in _MAX_DAY_DISTANCES:
        is_pair = (product_steps == 0) & (day_steps <= max_days)
        if np.count_nonzero(is_compared := is_pair & has_price_step) >= _MIN_PAIR_COUNT:
            break
    else:
        return False
    # The log of the cheaper purchase's units over the dearer one's.
    gains = -np.sign(price_steps[is_compared]) * unit_steps[is_compared]
    concordance = (gains > 0).mean()
    implied_elasticity = -gains.mean() / np.abs(price_steps[is_compared]).mean()
    same_price_steps = np.abs(unit_steps[is_pair & ~has_price_step])
    same_price_step = same_price_steps.sum() / max(len(same_price_steps), 1)
    return bool(
        (concordance >= _MIN_CONCORDANCE and implied_elasticity < _MIN_PLAUSIBLE_ELASTICITY)
        or (
            concordance >= _MIN_STRICT_CONCORDANCE
            and gains.mean() < _MAX_STEP_RATIO * same_price_step
        )
    )
