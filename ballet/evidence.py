"""The statistical results stored in verdicts.

The field names are stored JSON keys. The webhook server imports this module, so it must not import NumPy.
"""

from pydantic import BaseModel, computed_field


class Gain(BaseModel):
    """An amount of information about the target, and the equivalent relative reduction in loss.

    Parameters
    ----------
    nats : float
        The information in nats: the mean reduction in held-out log-loss.
    error : float, default=0.0
        The standard error of `nats`.
    share : float, default=0.0
        The fraction of the remaining loss that is removed: squared error for regression, and log-loss for
        classification.
    share_error : float, default=0.0
        The standard error of `share`.

    Examples
    --------
    >>> Gain(nats=0.02, error=0.005, share=0.039).model_dump()
    {'nats': 0.02, 'error': 0.005, 'share': 0.039, 'share_error': 0.0}
    """

    nats: float
    error: float = 0.0
    share: float = 0.0
    share_error: float = 0.0


class FeatureImportance(BaseModel):
    """The importance of one accepted feature.

    Parameters
    ----------
    alone : Gain
        The marginal gain: that of the feature by itself.
    given_rest : Gain
        The conditional gain, given the other accepted features.

    Examples
    --------
    >>> FeatureImportance(alone=Gain(nats=0.4), given_rest=Gain(nats=0.1)).given_rest.nats
    0.1
    """

    alone: Gain
    given_rest: Gain


class Overlap(BaseModel):
    """An accepted feature whose predictions are similar to a candidate's.

    Parameters
    ----------
    name : str
        The name of the accepted feature.
    share : float
        The similarity, from 0 to 1: the squared correlation between the two features' marginal predictions.

    Examples
    --------
    >>> Overlap(name="user_ada/feature_rooms.py", share=0.64)
    Overlap(name='user_ada/feature_rooms.py', share=0.64)
    """

    name: str
    share: float


class ScoreChange(BaseModel):
    """The cross-validated score of the project's model, without and with a change. Higher is better.

    Parameters
    ----------
    model : str
        The name of the model.
    scorer : str
        The name or dotted path of the scorer.
    before, after : float
        The mean scores over the folds.
    error : float, default=0.0
        The standard error of the paired difference.

    Attributes
    ----------
    difference : float
        `after` minus `before`.

    Examples
    --------
    >>> ScoreChange(model="LGBMRegressor", scorer="r2", before=0.5, after=0.75).difference
    0.25
    """

    model: str
    scorer: str
    before: float
    after: float
    error: float = 0.0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def difference(self) -> float:
        return self.after - self.before


class Assessment(BaseModel):
    """A selection rule's decision about one candidate, with the supporting statistics.

    Parameters
    ----------
    accepted : bool
        Whether the rule accepts the candidate.
    summary : str
        The reason for the decision: typically the gain, its uncertainty and the threshold.
    details : list of str, default=[]
        Further sentences, displayed after `summary`.
    advice : str, default=""
        What the contributor can change after a rejection.
    review_reasons : list of str, default=[]
        Reasons why a maintainer must review the candidate. Any reason prevents an automatic merge.
    replaces : list of str, default=[]
        The accepted features that pruning would remove after the merge.
    gain : Gain, optional
        The gain given the accepted features or, for an edit, the gain over the old version.
    needed : Gain, optional
        The threshold that the gain was compared with.
    alone : Gain, optional
        The marginal gain: that of the candidate by itself.
    chance : float, optional
        The p-value: the probability that noise of the same shape does at least as well.
    overlaps : list of Overlap, default=[]
        The accepted features that are most similar to the candidate.
    partners : list of str, default=[]
        The accepted features with which the candidate has an interaction effect.
    rows : int, optional
        The number of rows used for the evaluation.
    score : ScoreChange, optional
        The change in the model's score, if ballet.yml has a `model` section.

    Examples
    --------
    >>> assessment = Assessment(accepted=False, summary="It has 40 columns.", advice="Use at most 20.")
    >>> assessment.accepted, assessment.gain
    (False, None)
    >>> Assessment.model_validate_json(assessment.model_dump_json()) == assessment
    True
    """

    accepted: bool
    summary: str
    details: list[str] = []
    advice: str = ""
    review_reasons: list[str] = []
    replaces: list[str] = []
    gain: Gain | None = None
    needed: Gain | None = None
    alone: Gain | None = None
    chance: float | None = None
    overlaps: list[Overlap] = []
    partners: list[str] = []
    rows: int | None = None
    score: ScoreChange | None = None


class Removal(BaseModel):
    """The decision to prune an accepted contribution.

    Parameters
    ----------
    name : str
        The name of the contribution to remove.
    redundant_with : list of str, default=[]
        The accepted features that provide the same information.
    summary : str
        The reason for the removal.
    gain : Gain, optional
        The contribution's gain, given the other accepted features.
    needed : Gain, optional
        The threshold that the gain was compared with.

    Examples
    --------
    >>> removal = Removal(name="log_area", redundant_with=["area"], summary="It duplicates area.")
    >>> removal.model_dump(exclude_defaults=True)
    {'name': 'log_area', 'redundant_with': ['area'], 'summary': 'It duplicates area.'}
    """

    name: str
    redundant_with: list[str] = []
    summary: str
    gain: Gain | None = None
    needed: Gain | None = None
    name_digests: list[str] = []
    """The digests that reserve its column names."""
