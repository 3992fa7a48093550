"""A fake GitHub server on loopback: HTTP over bare git repositories, with GitHub's known edge cases."""
