import pytest

from tests.study.presentation.runs import made_up, own_study, paper_study


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return {
        "paper": made_up(paper_study()),
        "own": made_up(own_study(tmp_path_factory.mktemp("own"))),
    }
