"""Reads a contribution's input columns from its source, without running it."""

import ast
import warnings
from contextlib import suppress


def find_declared_inputs(source: str) -> list[str] | None:
    """Return the `input` of the contribution in `source`, or None unless it is a literal or a name for one."""
    with (
        suppress(SyntaxError, ValueError, TypeError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        values = {
            target.id: statement.value
            for statement in ast.parse(source.removeprefix("\ufeff")).body
            if isinstance(statement, ast.Assign)
            for target in statement.targets
            if isinstance(target, ast.Name)
        }
        if not isinstance(call := values.get("feature") or values.get("stage"), ast.Call):
            return None
        arguments = [keyword.value for keyword in call.keywords if keyword.arg == "input"]
        for argument in [*arguments, *(call.args if "feature" in values else ())][:1]:
            names = ast.literal_eval(
                values.get(argument.id, argument) if isinstance(argument, ast.Name) else argument
            )
            return [names] if isinstance(names, str) else list(map(str, names))
    return None
