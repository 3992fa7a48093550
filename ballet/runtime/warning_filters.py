"""Suppresses the warnings of contributed code and of libraries, except deprecations configured as errors."""

import warnings

DEPRECATION_CATEGORIES = (DeprecationWarning, FutureWarning)


def ignore_warnings() -> None:
    """Ignore every warning, but keep filters such as `-W error::FutureWarning`, with their exemptions."""
    deprecation_filters = [
        (message.pattern if message else "", category)
        for action, message, category, module, _ in warnings.filters
        if category in DEPRECATION_CATEGORIES and not module and action == ("ignore" if message else "error")
    ]
    warnings.simplefilter("ignore")
    for pattern, category in reversed(deprecation_filters):
        warnings.filterwarnings("ignore" if pattern else "error", pattern, category)
