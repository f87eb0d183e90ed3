import base64
import hashlib
import io
import tarfile
import traceback

import pytest

from reachset import ReachsetError
from reachset.study import download
from tests.study.mock_index import Index, closed_port, point_pip_at

CONTENT = b"A11,6\n"
PAGE, FILE = "/simple/reachml/", f"/files/{download.ARCHIVE}"
JSON = "application/vnd.pypi.simple.v1+json"
USER, PASSWORD = "alice", "se%40cret"


def link(address):
    return 200, "text/html", f'<a href="{address}">{address.rpartition("/")[2]}</a>'.encode()


def with_login(url):
    return url.replace("//", f"//{USER}:{PASSWORD}@")


@pytest.fixture
def index(monkeypatch):
    """Serves an archive of one file, whose checksums stand in for the real ones."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("reachml-0.2.0a1/research/iclr2024/data/german/german_raw.csv")
        member.size = len(CONTENT)
        archive.addfile(member, io.BytesIO(CONTENT))
    monkeypatch.setattr(download, "ARCHIVE_SHA256", hashlib.sha256(packed.getvalue()).hexdigest())
    expected = download.RawFile(hashlib.sha256(CONTENT).hexdigest(), "german.data")
    monkeypatch.setitem(download.RAW_FILES, "german_raw.csv", expected)
    monkeypatch.setattr(download._RETRY, "backoff_factor", 0)
    with Index() as server:
        server.answers = {PAGE: [link(FILE)], FILE: [(200, "application/gzip", packed.getvalue())]}
        point_pip_at(monkeypatch, with_login(f"{server.url}/simple"))
        yield server


def fetched(folder):
    download.download([folder / "german_raw.csv"])
    return (folder / "german_raw.csv").read_bytes()


def refusal(folder):
    """The message, which must say what to put where, and keep the login to itself."""
    with pytest.raises(ReachsetError) as caught:
        download.download([folder / "german_raw.csv", folder / "fico_raw.csv"])
    for name in ("german_raw.csv", "german.data", "fico_raw.csv", "heloc_dataset_v1.csv"):
        assert str(folder / name) in str(caught.value)
    assert list(folder.iterdir()) == []
    shown = "".join(traceback.format_exception(caught.value))
    assert not any(secret in shown for secret in (USER, PASSWORD, "se@cret"))
    return str(caught.value)


def test_a_verified_file_is_written(index, tmp_path):
    assert fetched(tmp_path) == CONTENT
    assert len(list(tmp_path.iterdir())) == 1


def test_the_index_is_chosen_as_pip_chooses_it(index, monkeypatch, tmp_path):
    settings = tmp_path / "pip.conf"
    monkeypatch.setenv("PIP_CONFIG_FILE", str(settings))
    settings.write_text(f"[install]\nindex-url = {index.url}/overruled\n")
    assert fetched(tmp_path / "by_variable") == CONTENT
    settings.write_text(
        f"[install]\nindex-url = {index.url}/simple\n[global]\nindex-url = {index.url}/overruled\n"
    )
    monkeypatch.delenv("PIP_INDEX_URL")
    assert fetched(tmp_path / "by_file") == CONTENT


def test_the_login_goes_to_the_index_alone(index, tmp_path):
    index.answers[PAGE] = [link(index.url + FILE)]
    assert fetched(tmp_path) == CONTENT
    assert index.logins == [f"Basic {base64.b64encode(b'alice:se@cret').decode()}"] * 2
    with Index() as other:
        other.answers = index.answers
        index.answers[PAGE] = [link(other.url + FILE)]
        assert fetched(tmp_path) == CONTENT
    assert other.logins == [None]


def test_a_busy_index_is_asked_again(index, tmp_path):
    for answers in index.answers.values():
        answers[:0] = [(503, "text/html", b"")] * 2
    assert fetched(tmp_path) == CONTENT


@pytest.mark.parametrize(
    ("path", "answer", "cause"),
    [
        (PAGE, (503, "text/html", b""), "status 503"),
        (PAGE, (401, "text/html", b""), "status 401"),
        (PAGE, (404, "text/html", b""), "does not list it"),
        (PAGE, link("/files/reachml-9.tar.gz"), "does not list it"),
        (PAGE, (200, "application/xml", b"<a/>"), "could not be read"),
        (PAGE, (200, JSON, b"{"), "could not be read"),
        (PAGE, (200, JSON, b"[]"), "could not be read"),
        (FILE, (503, "text/html", b""), "status 503"),
        (FILE, (200, "text/html", b"Sign in"), f"downloaded {download.ARCHIVE} has SHA-256"),
    ],
)
@pytest.mark.sampled(every=4)
def test_a_bad_answer_ends_with_the_remedy(index, tmp_path, path, answer, cause):
    index.answers[path] = [answer]
    assert cause in refusal(tmp_path)


def test_a_file_with_a_wrong_checksum_is_not_written(index, monkeypatch, tmp_path):
    monkeypatch.setitem(download.RAW_FILES, "german_raw.csv", download.RawFile("0", "german.data"))
    assert "downloaded german_raw.csv has SHA-256" in refusal(tmp_path)


def test_with_no_network_the_error_says_what_to_put_where(index, monkeypatch, tmp_path):
    with closed_port() as port:
        point_pip_at(monkeypatch, with_login(f"http://127.0.0.1:{port}/simple"))
        assert "could not be reached" in refusal(tmp_path)


def test_the_publishers_file_serves_when_ours_is_missing(tmp_path):
    ours, theirs = tmp_path / "german_raw.csv", tmp_path / "german.data"
    assert download.locate(str(ours)) == ours
    theirs.touch()
    assert download.locate(str(ours)) == theirs
    ours.touch()
    assert download.locate(str(ours)) == ours
    with pytest.raises(ReachsetError, match=r"loans\.csv: no such file"):
        download.locate(str(tmp_path / "loans.csv"))
