"""The base class of expected errors, and a helper for their messages."""

from collections.abc import Iterable
from difflib import get_close_matches

MIN_MATCH_RATIO = 0.6
"""The minimum similarity ratio of a suggestion; the default of `difflib.get_close_matches`."""


class BalletError(Exception):
    """An expected error, such as invalid input or configuration. Commands report it and exit with status 2.

    Parameters
    ----------
    *args : object
        The message, which names the cause and the fix.

    Examples
    --------
    >>> str(BalletError("ballet.yml was not found. Run `ballet quickstart`."))
    'ballet.yml was not found. Run `ballet quickstart`.'
    """


def suggest_closest_match(name: object, choices: Iterable[object]) -> str:
    """Return a sentence that suggests the one of `choices` most similar to `name`, or "" if none is similar.

    The comparison ignores case. The sentence has a leading space, so that it can be appended to a message.

    >>> suggest_closest_match("Prise", ["price", "area"])
    " Did you mean 'price'?"
    """
    choices_by_key = {str(choice).casefold(): choice for choice in choices}
    matches = get_close_matches(str(name).casefold(), choices_by_key, n=1, cutoff=MIN_MATCH_RATIO)
    return f" Did you mean {choices_by_key[matches[0]]!r}?" if matches else ""
