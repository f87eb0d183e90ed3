"""The repository's own config and data, for tests of the study."""

from pathlib import Path

from ruamel.yaml import YAML

from reachset.study.download import download, locate

ROOT = Path(__file__).parents[2]


def default_config():
    return YAML(typ="safe").load(ROOT / "config.yaml")


def raw_file(dataset):
    """One of the paper's raw files. Any that are not in data/raw/ are downloaded together."""
    entries = default_config()["datasets"]
    paths = {name: locate(str(ROOT / entry["file"])) for name, entry in entries.items()}
    if not paths[dataset].exists():
        download([path for path in paths.values() if not path.exists()])
    return paths[dataset]
