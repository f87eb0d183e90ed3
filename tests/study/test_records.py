import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from reachset import ReachsetError
from reachset.study.config import check
from reachset.study.records import Job, Records, code_behind
from tests.study.project import default_config


def jobs(folder, seed=1, tables=("table7.tex", "seeds_table7.tex")):
    model = f"{folder}/models/lr.joblib"
    return [
        Job("train", {"seed": seed}, ["data.csv"], [model]),
        Job("tables", {}, [model], [f"{folder}/tables/{name}" for name in tables]),
    ]


def run(records, job):
    sources = records.sources(job)
    for file in job.outputs:
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(f"{file} from {sources}")
    records.write(job, sources)


@pytest.fixture
def records(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("1")
    made = Records(tmp_path / "results")
    for job in jobs(made.folder):
        run(made, job)
    return made


def tables(records):
    return sorted(path.name for path in records.folder.glob("tables/*"))


def test_a_job_is_current_until_its_params_or_its_list_of_files_change(records):
    assert all(map(records.is_current, jobs(records.folder)))
    assert not any(map(records.is_current, jobs(records.folder, seed=7, tables=["table7.tex"])))


@pytest.mark.parametrize("name", ["data.csv", "results/models/lr.joblib"])
def test_a_file_counts_by_its_content_and_not_its_date(records, tmp_path, name):
    train, path = jobs(records.folder)[0], tmp_path / name
    before = path.stat()
    path.touch()
    assert records.is_current(train)
    path.write_text("2")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not records.is_current(train)


def test_a_copy_under_another_name_keeps_its_records_and_leaves_the_original_alone(records):
    copy = Records(shutil.copytree(records.folder, records.folder.with_name("copy")))
    assert all(map(copy.is_current, jobs(copy.folder)))
    copy.remove_stale(jobs(copy.folder)[0].outputs)
    assert (len(tables(copy)), len(tables(records))) == (0, 2)


def test_tables_go_when_anything_behind_them_changes(records, tmp_path):
    records.remove_stale([])
    assert len(tables(records)) == 2
    (tmp_path / "data.csv").write_text("2")
    records.remove_stale([])
    assert not tables(records)
    assert (records.folder / "models/lr.joblib").exists()


def test_the_record_of_a_job_that_is_no_longer_asked_for_takes_no_fresh_table_away(records):
    model = jobs(records.folder)[0].outputs
    run(records, Job("old_shard", {}, model, [f"{records.folder}/audits/0-9.parquet"]))
    for job in jobs(records.folder, seed=7):
        run(records, job)
    records.remove_stale([])
    assert len(tables(records)) == 2


def test_only_what_a_job_wrote_in_the_folder_is_removed(records, tmp_path):
    outside = [f"{records.folder}/tables/../../paper.tex", str(tmp_path / "tables/a.tex")]
    run(records, Job("outside", {}, [], outside))
    (records.folder / "tables/mine.tex").write_text("mine")
    (edited := records.folder / "tables/seeds_table7.tex").write_text("edited")
    assert records.remove_stale([*outside, *jobs(records.folder)[0].outputs]) == [edited]
    assert tables(records) == ["mine.tex", "seeds_table7.tex"]
    assert all(map(os.path.exists, outside))


def test_a_damaged_record_is_not_current_and_is_named(records):
    (records.folder / "made_from/train.json").write_text("{")
    assert not records.is_current(jobs(records.folder)[0])
    with pytest.raises(ReachsetError, match=r"train\.json: this record is damaged"):
        records.remove_stale([])


def test_results_without_records_stop_the_run(records):
    shutil.rmtree(records.folder / "made_from")
    records.require()
    (records.folder / "tables/headline.md").write_text("7.4%")
    with pytest.raises(ReachsetError, match=r"(?s)no record.*results=FOLDER.*results/tables"):
        records.require()


def test_the_commit_is_that_of_the_workflows_own_checkout(tmp_path, monkeypatch):
    def git(*arguments):
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    def commit(folder=tmp_path):
        return code_behind(check(default_config()), folder)["commit"]

    (tmp_path / "unpacked").mkdir()
    for name in ("Snakefile", "unpacked/Snakefile"):
        (tmp_path / name).write_text("")
    assert commit() is None
    git("init", "--quiet")
    git("add", "Snakefile")
    git("commit", "--quiet", "--message", "Start")
    assert commit() == {"hash": git("rev-parse", "HEAD"), "is_modified": False}
    assert commit(tmp_path / "unpacked") is None
    (tmp_path / "Snakefile").write_text("# edited")
    assert commit()["is_modified"]
    monkeypatch.setenv("PATH", "")
    assert commit() is None


def test_the_modules_behind_a_method_are_hashed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    texts = {"my_method": b"from my_search import propose", "my_search": b"def propose(): ..."}
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_bytes(text)
    custom = {"baselines": {"mine": {"function": "my_method.py:propose"}}}
    found = code_behind(check(default_config() | {"baselines": "mine", "custom": custom}), tmp_path)
    assert found["modules"] == {
        name: hashlib.sha256(one).hexdigest() for name, one in texts.items()
    }
    assert {"numpy", "scikit-learn"} <= found["libraries"].keys()
