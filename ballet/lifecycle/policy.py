"""The merge policy, shared by all forges. Imports no numpy."""

from dataclasses import dataclass
from typing import Literal, Protocol

from ballet.verdict import Pruning, Verdict

Action = Literal["merge", "close", "revalidate", "wait"]


@dataclass(frozen=True)
class Proposal:
    """A branch or pull request: its current `head` commit and its latest `verdict`."""

    head: str
    verdict: Verdict | None


@dataclass(frozen=True)
class Rules:
    merge_accepted: bool
    close_rejected: bool = False
    forced: bool = False
    """Whether to merge regardless of the verdict."""


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: str


def choose_action(proposal: Proposal, tip: str, rules: Rules) -> Decision:
    """Choose the action for `proposal` under `rules`, given the default branch's commit `tip`."""
    verdict = proposal.verdict
    if verdict is None or verdict.head != proposal.head:
        return Decision("wait", "Its latest commit has no verdict yet.")
    should_merge = rules.forced or (verdict.accepted and rules.merge_accepted and not verdict.needs_review)
    should_close = verdict.failed_check == "acceptance" and rules.close_rejected
    if (should_merge or should_close) and verdict.base != tip:
        return Decision("revalidate", "The project has changed since the verdict.")
    if should_merge:
        return Decision("merge", "The maintainer forced the merge." if rules.forced else "It was accepted.")
    if should_close:
        return Decision("close", "It does not add enough information to the accepted features.")
    if verdict.needs_review:
        return Decision("wait", "It needs a maintainer's review.")
    return Decision("wait", "A maintainer can merge it." if verdict.accepted else "It was rejected.")


class Forge[P: Proposal](Protocol):
    """The host of the proposals: a local git repository or GitHub."""

    def get_tip(self) -> str: ...

    def apply_decision(self, decision: Decision, proposal: P) -> None: ...

    def remove_contributions(self, pruning: Pruning) -> None: ...


def apply_policy[P: Proposal](proposal: P, forge: Forge[P], rules: Rules) -> Decision:
    """Choose the action for `proposal` under `rules`, and apply it through `forge`."""
    decision = choose_action(proposal, forge.get_tip(), rules)
    forge.apply_decision(decision, proposal)
    return decision
