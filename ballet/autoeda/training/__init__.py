"""Train a policy on logged explorations. No other part of `ballet.autoeda` imports torch."""
