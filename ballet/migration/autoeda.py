"""The version 1 classes of AutoEDA. The keys are stored names and never change."""

from ballet.migration.mapping import Entry

ENTRIES = {
    "autoeda.transformer.AutoEDA": Entry("ballet.autoeda.transformer:AutoEDA"),
    "autoeda.transformer.GroupColumn": Entry(
        "ballet.autoeda.group_encoding:GroupEncoder", renamed={"cells": "group_codes"}
    ),
    "autoeda.actions.Filter": Entry("ballet.autoeda.actions:Filter"),
    "autoeda.actions.Group": Entry("ballet.autoeda.actions:Group"),
    "autoeda.actions.State": Entry("ballet.autoeda.actions:State"),
    "autoeda.policy.Policy": Entry(
        "ballet.autoeda.policy:Policy",
        renamed={
            "hidden": "hidden_weights",
            "bias": "hidden_bias",
            "output": "output_weights",
            "variety": "prefers_diversity",
            "drilling": "nesting_weight",
            "likeness": "similarity_weight",
            "remembered": "logged_actions",
        },
    ),
}
