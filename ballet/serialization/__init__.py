"""Saved pipelines and pickles that contain their contributions' source code. See docs/saving.md."""
