"""A project on disk. Opening one reads ballet.yml and runs none of the project's code."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from importlib.util import decode_source
from pathlib import Path
from typing import Any, Literal

lazy import pandas as pd

from ballet.column_names import RESERVED_NAMES_FILE, get_reserved_names_path, parse_reserved_names
from ballet.config import CONFIG_FILE, Config, parse_config
from ballet.config.data import ReadOptions
from ballet.contribution import RAW_COLUMNS, Contribution, get_contrib_path, select_features, select_stages
from ballet.errors import BalletError
from ballet.runtime.temporary import create_temporary_directory
lazy from ballet.data.dataset import Dataset, build_dataset, separate_target
lazy from ballet.git.repository import Repository
lazy from ballet.pipeline import FeaturePipeline
lazy from ballet.project.imports import check_imports
lazy from ballet.project.loading import install_importer, load_contributions
lazy from ballet.tables import load_side_tables, load_split
lazy from ballet.tables.schema import NOTATION_SETTINGS, Schema

type Split = Literal["train", "holdout"]


def decode_source_file(content: bytes, filename: str) -> str:
    """Decode the Python source `content` as the interpreter does; `filename` is for the error message."""
    try:
        return decode_source(content)
    except (SyntaxError, UnicodeDecodeError) as error:
        raise BalletError(
            f"{filename} is not UTF-8 text, so Python cannot read it. Save it as UTF-8."
        ) from error


class Project:
    """A Ballet project: its settings, its data and its contributions.

    Parameters
    ----------
    root : str or Path
        The directory that contains ballet.yml.
    package_dir : Path, optional
        The directory of the project's Python package. By default, ``root / "src" / config.package``.

    Attributes
    ----------
    config : Config
        The settings in ballet.yml.
    contrib_dir : Path
        The directory that contains the contributions.
    contrib_path : str
        The same directory, relative to the root of the repository.

    Examples
    --------
    `ballet quickstart` creates a project. This is a minimal one, with one feature:

    >>> from pathlib import Path
    >>> from ballet import Project
    >>> files = {
    ...     "ballet.yml": "{version: 1, package: homes, target: price, problem: regression, data: {path: t.csv}}",
    ...     "t.csv": "size,price\\n50,100\\n80,170\\n",
    ...     "src/homes/__init__.py": "",
    ...     "src/homes/load_data.py": (
    ...         "from ballet import Project\\nload_data = Project.of_package(__file__).read_data"
    ...     ),
    ...     "src/homes/features/contrib/user_a/feature_size.py": (
    ...         "from ballet import Feature\\nfeature = Feature('size', lambda size: size / 10)"
    ...     ),
    ... }
    >>> for name, text in files.items():
    ...     Path(name).parent.mkdir(parents=True, exist_ok=True)
    ...     _ = Path(name).write_text(text)
    >>> project = Project.find()
    >>> list(project.read_sources())
    ['user_a/feature_size.py']
    >>> X, y = project.load_data()
    >>> list(X.columns), list(y.columns)
    (['size'], ['price'])
    >>> project.pipeline().fit(X, y).transform(X)
    array([[5.],
           [8.]])
    """

    def __init__(self, root: str | Path, package_dir: Path | None = None) -> None:
        self.root = Path(root).resolve()
        if not (self.root / CONFIG_FILE).is_file():
            raise BalletError(f"{self.root} has no {CONFIG_FILE}, so it is not a Ballet project.")
        self.config: Config = parse_config((self.root / CONFIG_FILE).read_bytes())
        self.package_dir = package_dir or self.root / "src" / self.config.package
        self.contrib_dir = self.package_dir / "features" / "contrib"
        self.contrib_path = get_contrib_path(self.config.package)

    def __repr__(self) -> str:
        return f"Project({str(self.root)!r})"

    @classmethod
    def find(cls, start: str | Path | None = None) -> Project:
        """Open the project that contains a directory.

        Parameters
        ----------
        start : str or Path, optional
            The directory from which to search upward for ballet.yml. By default, the working directory.

        Returns
        -------
        Project

        Examples
        --------
        >>> from pathlib import Path
        >>> Path("homes/notebooks").mkdir(parents=True)
        >>> _ = Path("homes/ballet.yml").write_text(
        ...     "{version: 1, package: homes, target: price, problem: regression, data: {path: t.csv}}"
        ... )
        >>> Project.find("homes/notebooks").root.name
        'homes'
        """
        directory = Path(start or Path.cwd()).resolve()
        for candidate in (directory, *directory.parents):
            if (candidate / CONFIG_FILE).is_file():
                return cls(candidate)
        raise BalletError(
            f"There is no {CONFIG_FILE} in {directory} or its parents. "
            "Change to a project's directory, or create a project with `ballet quickstart`."
        )

    @classmethod
    def of_package(cls, module_file: str) -> Project:
        """Open the project that a package belongs to. An installed package contains its own ballet.yml.

        Parameters
        ----------
        module_file : str
            The ``__file__`` of a top-level module of the project's package.

        Returns
        -------
        Project
        """
        package_dir = Path(module_file).resolve().parent
        return cls(
            package_dir if (package_dir / CONFIG_FILE).is_file() else package_dir.parents[1], package_dir
        )

    @property
    def has_git(self) -> bool:
        """Whether `root` is the root of a git repository."""
        return (self.root / ".git").exists()

    @cached_property
    def repository(self) -> Repository:
        """The project's git repository. Raises `BalletError` if it has none."""
        if not self.has_git:
            raise BalletError(f"This needs git history, and {self.root} is not the root of a git repository.")
        return Repository(self.root)

    @contextmanager
    def open_at_commit(self, commit: str) -> Iterator[Project]:
        """Yield the project with the settings, data and loader of `commit`, regardless of the working tree."""
        table_paths = (source.path for source in self.config.data.sources if source.path)
        relevant_prefixes = (CONFIG_FILE, "data/", f"src/{self.config.package}/", *table_paths)
        ignored_prefixes = (self.contrib_path, get_reserved_names_path(self.config.package))
        modified_paths = self.repository.list_modified_files(commit)
        if not any(
            path.startswith(relevant_prefixes) and not path.startswith(ignored_prefixes)
            for path in modified_paths
        ):
            yield self
            return
        with create_temporary_directory() as directory:
            self.repository.export_commit(commit, directory)
            for data_path in self.root.glob("data/*"):
                if not (link := Path(directory, "data", data_path.name)).exists():  # Data that git ignores.
                    link.parent.mkdir(exist_ok=True)
                    link.symlink_to(data_path)
            exported_project = Project(directory)
            exported_project.repository = self.repository
            yield exported_project

    def read_sources(self, commit: str | None = None) -> dict[str, str]:
        """Read the source of every contribution, without running it.

        Parameters
        ----------
        commit : str, optional
            The commit to read. By default, the working tree is read.

        Returns
        -------
        dict of str to str
            Source text by contribution name, such as ``"user_ada/feature_lot_ratio.py"``, sorted by name.
        """
        if commit is None:
            paths = {
                path.relative_to(self.contrib_dir).as_posix(): path
                for path in self.contrib_dir.glob("*/*.py")
            }
            contents = {name: path.read_bytes() for name, path in paths.items() if Contribution.parse(name)}
        else:
            entries = self.repository.list_entries(commit, self.contrib_path)
            blobs = {
                path.removeprefix(f"{self.contrib_path}/"): entry.blob for path, entry in entries.items()
            }
            names = [name for name in blobs if Contribution.parse(name)]
            contents = dict(
                zip(names, self.repository.read_blobs([blobs[name] for name in names]), strict=True)
            )
        return {name: decode_source_file(contents[name], name) for name in sorted(contents)}

    def list_features(self, sources: Iterable[str]) -> list[str]:
        """Return the names of the features among `sources`, preceded by the baseline if the project has one."""
        return select_features([*sources, RAW_COLUMNS] if self.config.baseline == "raw" else sources)

    def read_reserved_names(self, present_features: Collection[str]) -> list[str]:
        """Return the digests of the pruned features' column names, except those of `present_features`."""
        path = self.package_dir / RESERVED_NAMES_FILE
        return parse_reserved_names(path.read_bytes() if path.is_file() else None, present_features)

    def read_data(self, split: Split = "train") -> tuple[pd.DataFrame, pd.DataFrame]:
        """Read the table that ballet.yml names. The template's load_data.py returns this result.

        Parameters
        ----------
        split : {"train", "holdout"}, default "train"
            The table to read: `data` or `data.holdout`.

        Returns
        -------
        X : DataFrame
            The table without the target.
        y : DataFrame
            The target, as one column.

        Examples
        --------
        >>> from pathlib import Path
        >>> _ = Path("t.csv").write_text("size,price\\n50,100\\n80,170\\n")
        >>> _ = Path("ballet.yml").write_text(
        ...     "{version: 1, package: homes, target: price, problem: regression, data: {path: t.csv}}"
        ... )
        >>> X, y = Project(".").read_data()
        >>> y["price"].tolist()
        [100, 170]
        """
        return separate_target(load_split(self.root, self.config.data, split), self.config.target)

    def load_data(self, split: Split = "train") -> tuple[pd.DataFrame, pd.DataFrame]:
        """Load the data by calling the project's load_data.py. See `Project` for an example.

        Parameters
        ----------
        split : {"train", "holdout"}, default "train"
            The rows to load.

        Returns
        -------
        X : DataFrame
            The table without the target.
        y : DataFrame
            The target, as one column with the index of `X`.
        """
        package, target_name = self.config.package, self.config.target
        install_importer(package, self.package_dir)
        try:
            load_data = import_module(f"{package}.load_data").load_data
            table, target = load_data() if split == "train" else load_data(split)
            target = pd.DataFrame(target).set_axis([target_name], axis="columns").set_axis(table.index)
            return table.drop(columns=target_name, errors="ignore"), target
        except BalletError:
            raise
        except Exception as error:
            raise BalletError(
                f"src/{package}/load_data.py must return a table and a target of the same length, "
                f"but it failed with {type(error).__name__}: {error}"
            ) from error

    def load_dataset(self) -> Dataset:
        """Load the rows, folds and side tables that contributions are evaluated on."""
        splits: list[Split] = ["train", "holdout"] if self.config.split.by == "holdout" else ["train"]
        split_data = [self.load_data(split) for split in splits]
        # A custom load_data.py may return any dtypes, which the pipeline would convert before fitting.
        training_table = split_data[0][0]
        schema = Schema.from_training_table(training_table, training_table.columns, self.config.data)
        split_data = [(schema.convert(table, strict=False), target) for table, target in split_data]
        return build_dataset(split_data, self.config, load_side_tables(self.root, self.config.data))

    def pipeline(self) -> FeaturePipeline:
        """Import every contribution in the working tree, and combine them. See `Project` for an example.

        Returns
        -------
        FeaturePipeline
            An unfitted scikit-learn transformer.

        Raises
        ------
        BalletError
            If a contribution imports a module that the project does not allow, or cannot be imported.
        """
        config, sources = self.config, self.read_sources()
        contributions: dict[str, Any] = {}
        for name, source in sources.items():
            if not (check := check_imports(source, config)).passed:
                raise BalletError(f"{name}: {check.cause} {check.advice}")
        for name in sorted({*sources, *self.list_features(sources)}):
            try:
                contributions |= load_contributions(config.package, sources, [name], self.package_dir)
            except (Exception, SystemExit) as error:
                raise BalletError(f"{name} cannot be imported. {type(error).__name__}: {error}") from error
        tables = load_side_tables(self.root, config.data)
        pipeline = create_pipeline(config, contributions, tables, self.read_reserved_names(sources))
        importer = install_importer(config.package, self.package_dir)
        importer.set_sources(sources)
        pipeline.source_tree = importer.tree
        return pipeline


def create_pipeline(
    config: Config,
    contributions: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    reserved_names: Collection[str] = (),
) -> FeaturePipeline:
    """Combine the imported `contributions` into an unfitted pipeline with the settings of `config`."""
    return FeaturePipeline(
        {name: contributions[name] for name in select_features(contributions)},
        {name: contributions[name] for name in select_stages(contributions)},
        target=config.target,
        exclude=config.exclude,
        weight=config.weight,
        problem=config.problem,
        split=config.split,
        tables=tables,
        read_options=_get_schema_options(config.data),
        table_read_options={name: _get_schema_options(source) for name, source in config.data.tables.items()},
        reserved_names=reserved_names,
    )


def _get_schema_options(source: ReadOptions) -> ReadOptions:
    """Return the column types and the notation of `source`, without its location, which may be private."""
    return ReadOptions.model_validate(source.model_dump(include={"columns", *NOTATION_SETTINGS}))
