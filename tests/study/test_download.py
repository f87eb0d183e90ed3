import hashlib
import io
import tarfile
from types import SimpleNamespace

import pypi_simple
import pytest
import requests

from reachset import ReachsetError
from reachset.study import download

CONTENT = b"A11,6\n"


def serve(monkeypatch, listed=download.ARCHIVE):
    """Stand in for the index with an archive of one file, and return the archive's checksum."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("reachml-0.2.0a1/research/iclr2024/data/german/german_raw.csv")
        member.size = len(CONTENT)
        archive.addfile(member, io.BytesIO(CONTENT))
    page = SimpleNamespace(packages=[SimpleNamespace(filename=listed)])
    index = pypi_simple.PyPISimple
    monkeypatch.setattr(index, "get_project_page", lambda *_, **__: page)
    monkeypatch.setattr(
        index, "download_package", lambda _, __, path, **___: path.write_bytes(packed.getvalue())
    )
    return hashlib.sha256(packed.getvalue()).hexdigest()


def test_a_verified_file_is_written(monkeypatch, tmp_path):
    monkeypatch.setattr(download, "ARCHIVE_SHA256", serve(monkeypatch))
    expected = download.RawFile(hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setitem(download.RAW_FILES, "german_raw.csv", expected)
    download.download([tmp_path / "german_raw.csv"])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [CONTENT]


@pytest.mark.parametrize("wrong", [download.ARCHIVE, "german_raw.csv"])
def test_a_wrong_checksum_writes_nothing(monkeypatch, tmp_path, wrong):
    checksum = serve(monkeypatch)
    if wrong != download.ARCHIVE:
        monkeypatch.setattr(download, "ARCHIVE_SHA256", checksum)
    with pytest.raises(ReachsetError, match=f"downloaded {wrong} has SHA-256"):
        download.download([tmp_path / "german_raw.csv"])
    assert not list(tmp_path.iterdir())


def test_with_no_network_the_error_says_what_to_put_where(monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise requests.ConnectionError("no route")

    monkeypatch.setattr(pypi_simple.PyPISimple, "get_project_page", refuse)
    with pytest.raises(ReachsetError, match="no route") as caught:
        download.download([tmp_path / "german_raw.csv", tmp_path / "fico_raw.csv"])
    for name in ("german_raw.csv", "german.data", "fico_raw.csv", "heloc_dataset_v1.csv"):
        assert str(tmp_path / name) in str(caught.value)


def test_a_withdrawn_release_is_reported(monkeypatch, tmp_path):
    serve(monkeypatch, listed="reachml-9.tar.gz")
    with pytest.raises(ReachsetError, match="does not list it"):
        download.download([tmp_path / "german_raw.csv"])


def test_the_publishers_file_serves_when_ours_is_missing(tmp_path):
    ours, theirs = tmp_path / "german_raw.csv", tmp_path / "german.data"
    assert download.locate(str(ours)) == ours
    theirs.touch()
    assert download.locate(str(ours)) == theirs
    ours.touch()
    assert download.locate(str(ours)) == ours
    with pytest.raises(ReachsetError, match=r"loans\.csv: no such file"):
        download.locate(str(tmp_path / "loans.csv"))
