"""The notebook client. `from ballet import b` gives access to the project in the working directory."""

from ballet.client.client import Client

__all__ = ["Client", "b"]

b = Client()
