"""Findings about the entire table, which do not depend on the policy or the seed."""
