"""The life cycle of a proposal: the structure check, the merge policy, and the local forge."""
