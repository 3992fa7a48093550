"""The entries of the tables that map the names in a version 1 pickle to today's."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

type State = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    """What a class or function of version 1 is today.

    A stored object's attributes go through `renamed`, `dropped`, `added` and `convert`, in that order.

    Parameters
    ----------
    target : str
        Today's class or function, as "module:name". It may be in `ballet.migration`.
    renamed : mapping of str to str
        Today's attribute names, by their version 1 names.
    dropped : collection of str
        The version 1 attributes that today's class does not have.
    added : mapping of str to object
        Values for the attributes that version 1 did not have.
    convert : callable, optional
        Takes the attribute dictionary and returns today's. The objects in it are already converted.

    Examples
    --------
    >>> entry = Entry("ballet.feature:Feature", {"old": "new"}, dropped=["unused"], added={"seed": 0})
    >>> entry.convert_state({"old": 1, "unused": 2})
    {'seed': 0, 'new': 1}
    """

    target: str
    renamed: Mapping[str, str] = field(default_factory=dict)
    dropped: Collection[str] = ()
    added: Mapping[str, Any] = field(default_factory=dict)
    convert: Callable[[State], State] | None = None

    def convert_state(self, state: State) -> State:
        """Return today's attributes for the version 1 attributes in `state`."""
        renamed_state = {
            self.renamed.get(name, name): state[name] for name in state if name not in self.dropped
        }
        state = {**self.added, **renamed_state}
        return self.convert(state) if self.convert else state


def find_entry(path: str) -> Entry | None:
    """Look up a version 1 name, importing only the table that can hold it.

    Parameters
    ----------
    path : str
        The version 1 module and name, without the leading "ballet.".

    Returns
    -------
    Entry or None
        None if no table has `path`.

    Examples
    --------
    >>> find_entry("feature.Feature").target
    'ballet.feature:Feature'
    """
    package = path.partition(".")[0]
    table = package if package in ("autoeda", "eng", "reclean") else "core"
    entries: Mapping[str, Entry] = import_module(f"{__package__}.{table}").ENTRIES
    return entries.get(path)
