"""Computes this project's dependencies at install time. Contributions are parsed, never run.

The dependencies are the framework in requirements.txt, the extras that a contribution needs (torch is
large), what the model and the tables in ballet.yml need, and the packages that
pyproject.toml lists under [tool.hatch.metadata.hooks.custom].
"""

import ast
import re
from pathlib import Path

from hatchling.metadata.plugin.interface import MetadataHookInterface

EXTRA_FOR_MODULE = {
    "torch": "learn",
    "ballet.autoeda.training": "learn",
    "ballet.autoeda": "eda",
    "dask": "dask",
}
# The values of ReClean's `selection` that train a policy, which needs torch.
TRAINING_SELECTIONS = ("policy", "faithful")
OPTIONAL_EXTRAS = ("eda", "learn", "site", "notebook", "dask", "delta", "s3")
# Patterns of settings in ballet.yml. An uploaded directory may be a Delta table.
EXTRA_FOR_SETTING = {r"\burl:\W*s3a?://": "s3", r"\.directory\.tar\b": "delta"}
XGBOOST_SETTING = r"\bestimator:\W*xgboost\b"
# The Linux wheel of xgboost includes CUDA libraries.
XGBOOST_REQUIREMENTS = ["xgboost-cpu; sys_platform == 'linux'", "xgboost; sys_platform != 'linux'"]


class Dependencies(MetadataHookInterface):
    def update(self, metadata):
        root = Path(self.root)
        location = get_framework_location(root)

        def format_requirement(extras):
            extras_suffix = f"[{','.join(sorted(extras))}]" if extras else ""
            return f"ballet-features{extras_suffix} @ {location}"

        required_extras = {
            extra
            for file in root.glob("src/*/features/contrib/*/*.py")
            for extra in find_required_extras(file)
        }
        settings = re.sub(r"(?m)(^|\s)#.*", "", (root / "ballet.yml").read_text("utf-8", "replace"))
        required_extras |= {
            extra for pattern, extra in EXTRA_FOR_SETTING.items() if re.search(pattern, settings)
        }
        metadata["dependencies"] = [format_requirement(required_extras), *self.config.get("dependencies", [])]
        if re.search(XGBOOST_SETTING, settings):
            metadata["dependencies"] += XGBOOST_REQUIREMENTS
        if "optional-dependencies" in metadata["dynamic"]:
            metadata["optional-dependencies"] = {
                extra: [format_requirement([extra])] for extra in OPTIONAL_EXTRAS
            }


def get_framework_location(root):
    lines = (line.strip() for line in (root / "requirements.txt").read_text(encoding="utf-8").splitlines())
    requirement = next(line for line in lines if line and not line.startswith("#"))
    if requirement.endswith(".whl") and "://" not in requirement:
        return (root / requirement).resolve().as_uri()
    return re.sub(r"^[\w.-]+\s*@\s*", "", requirement)


def find_required_extras(file):
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set()  # Validation reports the error.
    names = [f"{name}." for node in ast.walk(tree) for name in get_referenced_modules(node)]
    if any(name.startswith("ballet.reclean.") for name in names) and has_training_selection(tree):
        names.append("torch.")
    return {
        extra for module, extra in EXTRA_FOR_MODULE.items() for name in names if name.startswith(f"{module}.")
    }


def has_training_selection(tree):
    """Whether `selection` is set to one of TRAINING_SELECTIONS, directly or through a variable or a dict."""
    nodes = list(ast.walk(tree))
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    values = [
        node.value
        for node in nodes
        if isinstance(node, ast.keyword) and (node.arg or "").endswith("selection")
    ]
    if values and all(isinstance(value, ast.Constant) for value in values):
        return any(value.value in TRAINING_SELECTIONS for value in values)
    return "selection" in ast.unparse(tree) and any(value in TRAINING_SELECTIONS for value in constants)


def get_referenced_modules(node):
    match node:
        case ast.Import():
            return [alias.name for alias in node.names]
        case ast.ImportFrom(level=0):
            return [f"{node.module}.{alias.name}" for alias in node.names]
        case ast.Attribute():  # `import ballet`, under any alias, exposes its subpackages.
            return [f"ballet.{node.attr}"]
        case ast.Call(args=[ast.Constant(value=str(name)), *_]) if "import" in ast.unparse(node.func):
            return [name]
    return []
