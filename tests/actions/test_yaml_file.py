import pytest

from reachset import ActionSet, ActionSetError

CLEAN = """\
features:
  savings: {type: integer, bounds: [0, 1000], actionable: true, direction: up, max_increase: 10%}
  answer: {type: category, values: [no, yes, 007, 2024-01-31], actionable: true}
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "actions.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ActionSet.from_yaml(path)

    return load


def test_labels_stay_as_typed(load):
    assert load(CLEAN).features["answer"].values == ("no", "yes", "007", "2024-01-31")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# A title\n\n---\n" + CLEAN + "\n\nconstraints:\n",
        CLEAN.replace("integer", "Integer").replace("up,", "UP,").replace("true", "True"),
        CLEAN.replace("true", "yes").replace("10%", "10 %").replace("1000", "1e3"),
    ],
)
def test_other_ways_to_save_or_type_it_give_the_same_action_set(load, content):
    assert load(content).to_dict() == load(CLEAN).to_dict()


def aliases(levels):
    lines = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join(["k0: &k0 [x, x]", *lines])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "  savings: {type: real}\n", 'line 4: found duplicate key "savings"'),
        ("features:\n\tage: {type: integer}\n", "line 2: .* Indent with spaces"),
        ("features: {age: {type: integer}\n", "line 2: .* Correct the YAML"),
        ("", "actions.yaml: expected a mapping"),
        (CLEAN.replace("features", "featurs"), "Did you mean 'features'"),
        ("features: {gr\xf6\xdfe: {type: real}}".encode("latin-1"), "not YAML text in UTF-8"),
        ("#" * 500_001, "at most 500,000 bytes"),
        ("features: " + "[" * 5000, "nested more than 12 levels"),
        (aliases(12), "with aliases expanded"),
        ("features: &loop {a: *loop}", "with aliases expanded"),
    ],
    ids=range(10),
)
def test_a_faulty_file_is_refused_with_the_cause(load, content, message):
    with pytest.raises(ActionSetError, match=message):
        load(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ActionSetError, match=r"absent\.yaml: cannot be read"):
        ActionSet.from_yaml(tmp_path / "absent.yaml")


def test_a_no_break_space_anywhere_is_harmless_or_named(load):
    clean, faults = load(CLEAN).to_dict(), 0
    before_labels = CLEAN.index("[no")
    for at in (at for at, char in enumerate(CLEAN[:before_labels]) if char == " "):
        line = CLEAN.count("\n", 0, at) + 1
        try:
            assert load(f"{CLEAN[:at]}\u00a0{CLEAN[at + 1 :]}").to_dict() == clean
        except ActionSetError as error:
            faults += 1
            assert f"line {line}: YAML does not take a no-break" in str(error)
    assert faults
