"""The versioned results of validation and pruning, which every interface displays and job logs store.

The field names are stored JSON keys. The webhook server imports this module, so it must not import NumPy.
"""

from typing import Literal

from pydantic import BaseModel, computed_field

from ballet.evidence import Assessment, Removal

type CheckGroup = Literal["structure", "api", "acceptance"]


class Check(BaseModel):
    """The result of one validation check.

    Parameters
    ----------
    group : {"structure", "api", "acceptance"}
        The validation phase that ran the check.
    name : str
        The name of the check.
    passed : bool
        Whether the check passed.
    cause : str, default=""
        The explanation of the result.
    place : str, default=""
        The path of the file that caused the failure, relative to the project root if it is inside it.
    line : int, optional
        The line number in that file.
    advice : str, default=""
        How to fix the failure.

    Examples
    --------
    >>> check = Check(group="api", name="imports", passed=False, place="feature_area.py", line=3)
    >>> f"{check.place}:{check.line}"
    'feature_area.py:3'
    """

    group: CheckGroup
    name: str
    passed: bool
    cause: str = ""
    place: str = ""
    line: int | None = None
    advice: str = ""


class Verdict(BaseModel):
    """The result of validating one proposed change.

    Parameters
    ----------
    version : {1}, default=1
        The version of the stored format.
    contribution : str, optional
        The contribution's name; None unless the change contains exactly one contribution.
    edit : bool, default=False
        Whether the change modifies an accepted contribution.
    base : str, optional
        The commit whose accepted contributions the change was evaluated against.
    head : str, optional
        The commit that contains the change.
    checks : list of Check
        The checks that ran, in order.
    review_reasons : list of str, default=[]
        Reasons why a maintainer must review the change. Any reason prevents an automatic merge.
    notes : list of str, default=[]
        Informational messages that do not affect the result.
    assessment : Assessment, optional
        The selection rule's result; None if validation stopped before selection.
    printed : str, default=""
        The tail of the contribution's captured output.

    Attributes
    ----------
    failure : Check or None
        The first failed check.
    accepted : bool
        Whether all checks passed and there is an assessment.
    verdict : {"accepted", "rejected"}
        `accepted` as a string.
    failed_check : {"structure", "api", "acceptance"} or None
        The group of `failure`.
    needs_review : bool
        Whether the change is accepted and has `review_reasons`.

    Examples
    --------
    >>> verdict = Verdict(checks=[Check(group="api", name="imports", passed=False, cause="SyntaxError")])
    >>> verdict.accepted, verdict.failed_check, verdict.failure.cause
    (False, 'api', 'SyntaxError')
    >>> verdict.model_dump()["verdict"]
    'rejected'
    """

    version: Literal[1] = 1
    contribution: str | None = None
    edit: bool = False
    base: str | None = None
    head: str | None = None
    checks: list[Check]
    review_reasons: list[str] = []
    notes: list[str] = []
    assessment: Assessment | None = None
    printed: str = ""

    @property
    def failure(self) -> Check | None:
        return next((check for check in self.checks if not check.passed), None)

    @property
    def accepted(self) -> bool:
        return self.failure is None and self.assessment is not None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Literal["accepted", "rejected"]:
        return "accepted" if self.accepted else "rejected"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def failed_check(self) -> CheckGroup | None:
        return self.failure.group if self.failure else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs_review(self) -> bool:
        return self.accepted and bool(self.review_reasons)


class Pruning(BaseModel):
    """The result of pruning a project's accepted contributions.

    Parameters
    ----------
    version : {1}, default=1
        The version of the stored format.
    tip : str, optional
        The commit for which the removals were computed.
    removals : list of Removal, default=[]
        The removals, in the order in which they were decided.
    notes : list of str, default=[]
        Informational messages that do not affect the result.

    Attributes
    ----------
    pruned : list of str
        The names of the removed contributions.

    Examples
    --------
    >>> Pruning(removals=[Removal(name="log_area", summary="It duplicates area.")]).pruned
    ['log_area']
    """

    version: Literal[1] = 1
    tip: str | None = None
    removals: list[Removal] = []
    notes: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def pruned(self) -> list[str]:
        return [removal.name for removal in self.removals]
