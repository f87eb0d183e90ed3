"""The names of the tables and figures that a config asks for."""

from reachset.study.comparison import configured_as_published
from reachset.study.config import Config

PAPER_TABLES = {"german": 3, "heloc": 4, "givemecredit": 5}
DATA_ONLY = ("recourse", "blocks", "seeds_recourse", "experiments", "erratum3")
_DRAWN = ("set_sizes", "theorem4", "splits", "families")


def findings(study: Config) -> list[str]:
    """Tables of data, with a line for each observation."""
    asked = {
        "theorem4": study.theorem4,
        "groups": any(entry.groups for entry in study.chosen.values()),
        "splits": study.cells_with("splits"),
        "lockout_causes": study.cells_with("lockout_causes"),
        "regions": study.regions,
        "seeds_table6": study.seeds,
        "seeds_recourse": study.seeds,
        "families": study.labels["family"],
        "erratum3": configured_as_published(study, "heloc"),
    }
    always = ["table6", "recourse", "set_sizes", "blocks", "checks", "comparison"]
    always += ["responsiveness", "costs", "experiments"]
    return always + [name for name, wanted in asked.items() if wanted]


def ablation_tables(study: Config) -> dict[str, str]:
    """Table 7 is the first dataset's, which by default is heloc."""
    return {f"table7_{name}" if at else "table7": name for at, name in enumerate(study.chosen)}


def action_tables(study: Config) -> dict[str, str]:
    return {
        f"table{PAPER_TABLES[name]}" if name in PAPER_TABLES else f"actions_{name}": name
        for name in study.chosen
    }


def layouts(study: Config) -> list[str]:
    """Tables laid out for reading."""
    asked = {
        "variants": any(entry.variant_of in study.chosen for entry in study.chosen.values()),
        "boosting": {"xgb", "xgb_trees"} <= set(study.models),
        "region_coverage": study.regions,
        "published_table6": configured_as_published(study),
        "published_table7": configured_as_published(study, "heloc"),
    }
    return [
        "headline",
        *(name for name in findings(study) if name not in DATA_ONLY),
        *ablation_tables(study),
        *(f"seeds_{name}" for name in ablation_tables(study) if study.seeds),
        *action_tables(study),
        *(name for name, wanted in asked.items() if wanted),
    ]


def table_files(study: Config) -> list[str]:
    """Where a finding and a layout share a name, the CSV file is the finding."""
    data = [f"{name}.csv" for name in dict.fromkeys(findings(study) + layouts(study))]
    return data + [f"{name}.{suffix}" for name in layouts(study) for suffix in ("md", "tex")]


def figure_files(study: Config) -> list[str]:
    drawn = [name for name in findings(study) if name in _DRAWN]
    return [f"{name}.{suffix}" for name in ["outcomes", *drawn] for suffix in ("png", "pdf")]
