"""Utilities for the operating system and the installation: files, threads, versions and extras."""
