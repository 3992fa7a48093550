"""The feature search of `ballet suggest`: sources generate candidates, and held-out loss selects among them."""
