"""The encrypted artifacts that workflow jobs exchange, and pruning after several merges."""

from dataclasses import replace

import numpy as np
import pytest

from ballet.ci.acceptance import Acceptance
from ballet.ci.actions.artifact import decrypt_artifact, encrypt_artifact
from ballet.ci.actions.pruning import get_merge_order, replay_merges
from ballet.data.arrays import FeatureMatrix
from ballet.errors import BalletError
from ballet.evidence import Removal
from ballet.lifecycle.lineage import read_changes
from ballet.lifecycle.messages import format_removal_message
from ballet.project import Project
from ballet.workers.result import ExtractionResult, Report
from tests.selection.synthetic import create_exact_effects, create_random_task


def create_extraction_result(name, column, imports=()):
    return ExtractionResult(
        Report(columns=["x"], imports=list(imports)), FeatureMatrix(name, np.c_[column].astype(float))
    )


class TestEncryptedArtifact:
    @pytest.fixture
    def artifact(self, pristine, tmp_path):
        dataset, file = Project(pristine.root).load_dataset(), tmp_path / "accepted.sealed"
        digest = encrypt_artifact(
            {"": {"a": create_extraction_result("a", dataset.table["size"])}}, dataset, file
        )
        return file, digest, dataset, tmp_path / "opened"

    def test_values_round_trip(self, artifact):
        assert (decrypt_artifact(*artifact)[""]["a"].values.matrix[:, 0] == artifact[2].table["size"]).all()

    def test_replaced_file_is_rejected(self, artifact):
        file, _, dataset, _ = artifact
        encrypt_artifact({"": {"a": create_extraction_result("a", dataset.table["noise"])}}, dataset, file)
        with pytest.raises(BalletError, match="does not match its job's digest"):
            decrypt_artifact(*artifact)

    def test_decryption_fails_with_different_data(self, artifact):
        artifact[2].full_table.loc[0, "town"] = "elsewhere"
        with pytest.raises(BalletError, match="different data"):
            decrypt_artifact(*artifact)

    def test_missing_file_raises_an_error(self, artifact):
        artifact[0].unlink()
        with pytest.raises(BalletError, match="produced no artifact"):
            decrypt_artifact(*artifact)


class TestSeveralMergesInOneRun:
    A, B, C = (f"user_x/feature_{slug}.py" for slug in "abc")

    def test_merge_order_follows_first_parents_since_the_last_removal(self, checkout):
        checkout.accept({"user_x/feature_old.py": "", "user_x/feature_removed.py": ""})
        checkout.accept({self.C: ""})
        checkout.git("switch", "-qc", "removal")
        (checkout.contrib / "user_x/feature_removed.py").unlink()
        checkout.commit(
            format_removal_message([Removal(name="user_x/feature_removed.py", summary="Redundant.")])
        )
        checkout.git("switch", "-q", "main")
        checkout.git("merge", "--no-ff", "--no-edit", "removal")
        assert get_merge_order(read_changes(Project(checkout.root))) == [self.C]
        checkout.propose("late", {self.A: ""})
        checkout.accept({self.B: ""})
        checkout.git("merge", "--no-edit", "late")
        checkout.configure(pinned=[self.C])
        assert get_merge_order(read_changes(Project(checkout.root))) == [self.B, self.A]

    def compute_pruned_names(self, pristine, merge_order, imports=()):
        project = Project(pristine.root)
        dataset = project.load_dataset()
        columns = {self.A: "size", self.B: "size", self.C: "age"}
        results = {
            name: create_extraction_result(name, dataset.table[column], imports if name == self.C else ())
            for name, column in columns.items()
        }
        return replay_merges(Acceptance(project.config, dataset), {"": results}, merge_order).pruned

    def test_older_duplicate_is_pruned_when_another_feature_was_merged_last(self, pristine):
        assert self.compute_pruned_names(pristine, [self.A, self.B, self.C]) == [self.A]
        assert self.compute_pruned_names(pristine, [self.B, self.A, self.C]) == [self.B]

    def test_feature_imported_by_a_later_merge_is_kept(self, pristine):
        assert self.compute_pruned_names(pristine, [self.A, self.B, self.C], imports=[self.A]) == [self.B]

    def test_reconsidered_features_are_not_pruned_as_if_merged_one_by_one(self, pristine):
        columns, target = create_exact_effects([2.1] * 20, row_count=400)
        project = Project(pristine.root)
        dataset = replace(project.load_dataset(), task=create_random_task(target, "regression"))
        names = [f"user_x/feature_{index:02}.py" for index in range(21)]
        results = {
            name: create_extraction_result(name, column)
            for name, column in zip(names, [*columns.T, columns[:, 1]], strict=True)
        }
        assert replay_merges(Acceptance(project.config, dataset), {"": results}, names).pruned == [names[1]]
