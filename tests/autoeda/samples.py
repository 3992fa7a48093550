"""Small tables and logs with known associations."""

import numpy as np
import pandas as pd

from ballet.autoeda.actions import Back, Filter, Group
from ballet.autoeda.logs import LoggedExploration


def create_orders(row_count=600, seed=0):
    """Web orders have a higher `amount` and `store_id` 443. "urgent" notes are more frequent in the north."""
    rng = np.random.default_rng(seed)
    channel, region = (
        rng.choice(["web", "shop", "phone"], row_count),
        rng.choice(["north", "south"], row_count),
    )
    is_urgent = rng.random(row_count) < np.where(region == "north", 0.6, 0.05)
    frame = pd.DataFrame(
        {
            "order_id": np.arange(row_count) + 1000,
            "channel": channel,
            "region": region,
            "amount": (rng.normal(50, 10, row_count) + 30 * (channel == "web")).round(2),
            "store_id": np.where(channel == "web", 443, rng.integers(1024, 1100, row_count)),
            "note": [f"{'urgent' if flag else 'plain'} order {rng.integers(10**6)}" for flag in is_urgent],
            "order_date": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, row_count), "D"),
            "weight": np.where(rng.random(row_count) < 0.2, np.nan, rng.lognormal(size=row_count)).round(3),
        }
    )
    return frame.astype({"order_date": str})


def create_count_action(column):
    return Group(column, "order_id", "count")


LOGGED_ACTIONS = [
    create_count_action("region"),
    create_count_action("channel"),
    Back(),
    Back(),
    Filter("channel", "eq", "phone"),
]


def create_log(table_names=("a", "b"), repeat_count=6):
    return [LoggedExploration(table=name, actions=LOGGED_ACTIONS) for name in table_names] * repeat_count
