"""Describe the displays of an exploration as pandas code, sentences and charts."""
