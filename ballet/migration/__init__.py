"""Reading of saved pipelines in format 1, which names the classes of Ballet 0.1.0 and holds bytecode."""
