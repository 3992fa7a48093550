"""The cookiecutter templates, and the code that creates and updates projects from them."""
