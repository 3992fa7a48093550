"""Stable names for a fitted `AutoEDA`."""

IMPORT_PATHS = {
    "autoeda.AutoEDA": "ballet.autoeda.transformer:AutoEDA",
    "autoeda.GroupEncoder": "ballet.autoeda.group_encoding:GroupEncoder",
    "autoeda.State": "ballet.autoeda.actions:State",
    "autoeda.Filter": "ballet.autoeda.actions:Filter",
    "autoeda.Group": "ballet.autoeda.actions:Group",
    "autoeda.Policy": "ballet.autoeda.policy:Policy",
}
