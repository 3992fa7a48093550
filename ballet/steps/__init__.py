"""Runs a contribution's steps: selects their input, adapts it to each step, and validates the result."""
