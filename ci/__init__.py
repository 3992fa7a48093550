"""The structure, API, acceptance and pruning validators, and the jobs of the GitHub Actions workflows."""
