"""The validators as separate jobs of a GitHub Actions run, which exchange only encrypted arrays."""
