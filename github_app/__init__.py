"""The contribution lifecycle on GitHub: the forge, both bot modes, and submission. Imports no numpy."""
