import subprocess
import sys
import zipfile
from decimal import Decimal

import pandas as pd
import pytest

from reachset import ActionSet, ReachsetError
from reachset.binding.cells import read_table
from reachset.files import sha256
from reachset.tables import limits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FEATURES = ActionSet.from_dict(
    {
        "features": {
            "net_income": {"type": "real"},
            "car": {"type": "binary"},
            "plan": {"type": "category", "values": ["NA", "None", "gold"]},
        }
    }
).features
CLEAN = "id,net_income,car,plan\n007,1234.5,1,NA\n008,-2.25,0,None\n010,,1,gold\n"
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "008", "010"],
        "net_income": [1234.5, -2.25, float("nan")],
        "car": [1, 0, 1],
        "plan": ["NA", "None", "gold"],
    }
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, features=FEATURES, **options):
        path = tmp_path / "people.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, features, **options)

    return read


SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1234", "1.234"),
    "spaced thousands": SEMICOLONS.replace("1234", "1\u00a0234"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN.replace("id", '"id"'),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Applicants, March\n\n" + CLEAN,
    "padded title": "Applicants;;;\n" + SEMICOLONS,
    "headers": CLEAN.replace("net_income,car", " Net Income ,CAR"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "yes and no": CLEAN.replace(",1,", ",Yes,").replace(",0,", ",no,"),
    "true and false": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",False,"),
    "label case": CLEAN.replace("gold", "Gold"),
    "minus sign": CLEAN.replace("-", "−"),
    "missing marker": CLEAN.replace(",,", ",N/A,"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_forms_that_people_save_read_the_same(read, text):
    pd.testing.assert_frame_equal(read(text), EXPECTED)


REFUSED = [
    (CLEAN.replace("-2.25", "1,5"), r"line 3: 5 cells.*line 1 has 4.*quotation marks"),
    (CLEAN.replace(",None", ""), r"line 3: 3 cells"),
    (CLEAN.replace("id,", "car,"), r"line 1: 2 columns are called 'car'"),
    (CLEAN.replace("id,", "Car,").replace(",car", ",CAR"), "both 'Car' and 'CAR' could be 'car'"),
    (CLEAN.replace("-2.25", "5 kg"), r"line 3, column 'net_income': '5 kg' is not a.*--missing"),
    (CLEAN.replace("-2.25", '"2,25"'), r"line 2, .*'1234.5' is not a number.*one throughout"),
    (CLEAN.replace(",0,", ",maybe,"), r"line 3, column 'car': 'maybe' is not 0/1"),
    (CLEAN.replace("None", '"None'), r"line 3: .*quotation mark"),
    (CLEAN.replace("net_income", "net_incme"), "no column 'net_income'. Did you mean 'net_incme'"),
    (CLEAN.partition("\n")[2], "line 1: this looks like data"),
    (CLEAN + "Total,1232.25,2,\n", "line 5: 'Total' looks like a total"),
    (CLEAN + "Exported in March,,,\n", "line 5: 'Exported in March' looks like"),
    ("net_income,car,plan\n1,1,silver\n", "line 2, .*'silver' is not among .*'NA', 'None', 'gold'"),
    (CLEAN.partition("\n")[0], "no rows"),
    ("006,1,1,gold\n" + CLEAN, "line 1: this looks like data, but the header is line 2"),
    ("\n", "empty"),
    (CLEAN.replace("007", "é").encode("cp1252"), "not utf-8 text.*--encoding cp1252"),
    (CLEAN.encode("utf-16-le"), "not utf-8 text"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[case[1][:30] for case in REFUSED])
def test_what_cannot_be_read_names_the_cause(read, text, message):
    with pytest.raises(ReachsetError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "as_point", "as_comma"),
    [
        ("a;b\n1.234;1\n", 1.234, 1234),
        ("a;b\n1,234;1\n", 1234, 1.234),
        ('a,b\n"1,234",1\n', 1234, 1.234),
    ],
)
def test_a_number_with_two_readings_needs_the_decimal_mark(read, text, as_point, as_comma):
    with pytest.raises(ReachsetError, match=r"line 2, column 'a': .* 1.234 or 1234.*--decimal"):
        read(text, {})
    assert read(text, {}, decimal=".")["a"].tolist() == [as_point]
    assert read(text, {}, decimal=",")["a"].tolist() == [as_comma]


def test_another_column_settles_the_decimal_mark(read):
    assert read("a;b\n1.234;0,5\n", {}).iloc[0].tolist() == [1234, 0.5]
    assert read("a,b\n1.234,5\n", {}).iloc[0].tolist() == [1.234, 5]


def test_numbers_are_read_to_the_last_bit(read):
    table = read(f"a,b\n{0.1 + 0.2!r},{2**55 + 1}\n", {})
    assert (table["a"][0], table["b"][0]) == (0.1 + 0.2, 2**55 + 1)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_encoding_is_an_option(read, encoding):
    assert read("a,b\nZürich,1\n".encode(encoding), {}, encoding=encoding)["a"][0] == "Zürich"


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Title\na,b\n1,2\n", "the header is line 2"),
        ("a,b\n14.90%,1\n", "kept as text.*14.9 or 0.149"),
        ("a,b\n2024-01-31,1\n", "kept as text.*--dates"),
        ("a,b\nnorth,1\nNORTH,2\n", "both 'north' and 'NORTH'"),
        ("a,b\n1,1\n2,2\n(3),3\n", r"line 4, column 'a': '\(3\)' is not a number"),
    ],
)
def test_oddities_are_told(read, text, note):
    with pytest.warns(UserWarning, match=note):
        read(text, {})


def test_parquet_keeps_its_types(tmp_path):
    table = EXPECTED.astype({"plan": "category", "net_income": "float32", "car": bool})
    table.set_index("id").rename(columns=str.upper).to_parquet(tmp_path / "people.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "people.parquet", FEATURES), table)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.parquet", "not a readable Parquet"),
        ("a.xlsx", "Save it as CSV"),
        ("a.arff", "cannot read .arff"),
    ],
)
def test_other_contents_are_refused(tmp_path, name, message):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(ReachsetError, match=message):
        read_table(tmp_path / name)


def test_limits(read, tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(ReachsetError, match="bytes is over the limit"):
        read_table(tmp_path / "huge.csv")
    with pytest.raises(ReachsetError, match="2,001 columns is over the limit"):
        read(",".join(f"c{at}" for at in range(2001)), {})
    monkeypatch.setattr(limits, "MAX_CELLS", 1000)
    with pytest.raises(ReachsetError, match="limit of 1,000 cells"):
        read("a,b\n" + "1,2\n" * 250_000, {})


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "tar.gz"])
def test_a_compressed_file_is_read_and_held_to_the_limit(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"people.csv.{suffix}"
    EXPECTED.to_csv(path, index=False)
    pd.testing.assert_frame_equal(read_table(path, FEATURES), EXPECTED)
    pd.concat([EXPECTED] * 1000).to_csv(path, index=False)
    monkeypatch.setattr(limits, "MAX_BYTES", 20_000)
    assert path.stat().st_size < limits.MAX_BYTES
    with pytest.raises(ReachsetError, match="bytes is over the limit"):
        read_table(path)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(ReachsetError, match="cannot read it"):
        read_table(path)


def test_an_archive_of_two_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "people.zip", "w") as archive:
        archive.writestr("march.csv", CLEAN)
        archive.writestr("april.csv", CLEAN)
    with pytest.raises(ReachsetError, match="holds 2 files"):
        read_table(tmp_path / "people.zip")


def test_a_workbook(tmp_path, monkeypatch):
    pytest.importorskip("openpyxl")
    path = tmp_path / "people.xlsx"
    with pd.ExcelWriter(path) as book:
        EXPECTED.to_excel(book, sheet_name="March", index=False, startrow=2, startcol=1)
        EXPECTED[["car"]].to_excel(book, sheet_name="Notes")
        book.sheets["March"]["A1"] = "Applicants"
    with pytest.warns(UserWarning, match="only the first sheet, 'March'"):
        pd.testing.assert_frame_equal(read_table(path, FEATURES), EXPECTED)
    with pytest.raises(ReachsetError, match=r"(?s)no column 'age'.*only the first sheet"):
        read_table(path, names=["age", "car"])
    with pytest.raises(ReachsetError, match=r"sheet 'Notes' has the columns.*Hide"):
        read_table(path, names=["car"])
    pd.DataFrame({"a": [1.234], "b": ["0,5"]}).to_excel(path, index=False)
    assert read_table(path).iloc[0].tolist() == [1.234, 0.5]
    EXPECTED.assign(net_income=[1, "#DIV/0!", 2]).to_excel(path, index=False)
    with pytest.raises(ReachsetError, match="line 3, column 'net_income': '#DIV/0!'"):
        read_table(path, FEATURES)
    monkeypatch.setattr(limits, "MAX_BYTES", path.stat().st_size)
    with pytest.raises(ReachsetError, match="bytes is over the limit"):
        read_table(path)


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_workbooks_numbers_do_not_settle_the_decimal_mark_of_its_text(tmp_path, cell):
    path = tmp_path / "people.xlsx"
    pd.DataFrame({"a": [cell, 2.5], "b": [0.5, 1.234]}).to_excel(path, index=False)
    with pytest.raises(ReachsetError, match=r"line 2, column 'a': .*--decimal"):
        read_table(path)
    assert read_table(path, decimal=".")["b"].tolist() == [0.5, 1.234]


@pytest.mark.parametrize(
    ("saved", "worked_out", "value"),
    [
        ("><f>1-1</f><v></v>", False, None),
        ("><f>1-1</f>", True, None),
        ("><f>1-1</f><v>0</v>", False, None),  # As XlsxWriter saves every formula.
        ("><f>1-1</f><v>0</v>", True, "0"),
        ("><f>1+1</f><v>2</v>", False, "2"),
        (' t="str"><f>""</f><v></v>', True, "nan"),
    ],
)
def test_a_formula_needs_its_saved_value(tmp_path, saved, worked_out, value):
    draft, path = tmp_path / "draft.xlsx", tmp_path / "people.xlsx"
    pd.DataFrame({"a": [5, 777, 6], "b": 1}).to_excel(draft, index=False, engine="openpyxl")
    with zipfile.ZipFile(draft) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            text = old.read(name).decode().replace(' t="n"><v>777</v>', saved)
            new.writestr(name, text.replace('fullCalcOnLoad="1"', "") if worked_out else text)
    if value is None:
        with pytest.raises(ReachsetError, match="cell A3: its formula has not been worked out"):
            read_table(path)
    else:
        assert [f"{number:g}" for number in read_table(path)["a"]] == ["5", value, "6"]


def folder_of(path, *columns):
    for number, cells in enumerate(columns):
        pd.DataFrame({"a": cells}).to_parquet(path / f"{number}.parquet", index=False)
    return path


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "columns",
    [
        ([1], [0.5]),
        (pd.array([1], "Int64"), [0.5]),
        (pd.array([1], "int8"), [300]),
        (pd.array([255], "uint8"), pd.array([-1], "int8")),
        (pd.array([0.5], "float32"), [0.1]),
        (pd.array([0.5], "float32"), pd.array([2**24 + 1], "int32")),
        ([Decimal("0.5")], [Decimal("100.25")]),
        ([None], ["rent"]),
        (pd.Categorical(["own"]), pd.Categorical([f"town {n}" for n in range(200)])),
    ],
)
def test_a_parquet_folder_keeps_the_values_of_every_file(tmp_path, columns, step):
    found = read_table(folder_of(tmp_path, *columns[::step]))["a"]
    written = [cell for cells in columns[::step] for cell in pd.Series(cells).tolist()]
    assert [None if pd.isna(cell) else cell for cell in found.tolist()] == written


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "columns",
    [([7], ["007"]), ([True], [2]), (["a"], [b"a"]), (pd.Categorical(["7"]), [7])],
)
def test_a_parquet_folder_whose_files_disagree_is_refused(tmp_path, columns, step):
    with pytest.raises(ReachsetError, match=r"'a' is .* in 0.parquet but .* in 1.parquet"):
        read_table(folder_of(tmp_path, *columns[::step]))


def test_a_subfolders_code_stays_as_written(tmp_path):
    EXPECTED.to_parquet(tmp_path, partition_cols=["id", "car"])
    found = read_table(tmp_path)
    assert (found["id"].tolist(), found["car"].tolist()) == (["007", "008", "010"], [1, 0, 1])


@pytest.mark.parametrize(
    ("raised", "fault"),
    [
        ("ModuleNotFoundError('none', name='pyarrow')", "is not installed"),
        ("ImportError('needs NumPy 2')", "is installed but cannot be imported (needs NumPy 2)"),
    ],
)
@pytest.mark.long
def test_only_parquet_needs_pyarrow(tmp_path, raised, fault):
    (tmp_path / "pyarrow.py").write_text(f"raise {raised}")
    (tmp_path / "people.csv").write_text(SAME["spaced thousands"], encoding="utf-8")
    EXPECTED.to_parquet(tmp_path / "people.parquet")
    program = (
        "import reachset.cli.commands.audit; from reachset.binding.cells import read_table\n"
        "print(read_table('people.csv').to_csv(lineterminator='|')); read_table('people.parquet')"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.stdout.strip() == EXPECTED.to_csv(lineterminator="|"), ran.stderr
    assert f"DataError: people.parquet: reading Parquet needs PyArrow, which {fault}" in ran.stderr


def test_a_parquet_folder_and_its_hash(tmp_path):
    EXPECTED.to_parquet(tmp_path, partition_cols=["car"])
    before = sha256(tmp_path)
    (tmp_path / "_SUCCESS").touch()
    table = read_table(tmp_path, FEATURES).sort_values("id", ignore_index=True)
    assert table[EXPECTED.columns].to_csv() == EXPECTED.to_csv()
    assert sha256(tmp_path) == before
    (tmp_path / "car=0").rename(tmp_path / "car=2")
    assert sha256(tmp_path) != before
    EXPECTED[["id"]].to_parquet(tmp_path / "car=2" / "more.parquet")
    with pytest.raises(ReachsetError, match="different columns"):
        read_table(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ReachsetError, match="Delta"):
        read_table(tmp_path)


AMOUNT = {"net_income": FEATURES["net_income"]}


def column(*cells):
    return "net_income,b\n" + "".join(f'"{cell}",1\n' for cell in cells)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,200", "$5"], [1200, 5]),
        (["-$1,200.50", "$-5", "7"], [-1200.5, -5, 7]),
        (["1.200,50\u00a0€", "5 €"], [1200.5, 5]),
    ],
)
def test_amounts(read, cells, numbers):
    assert read(column(*cells), AMOUNT)["net_income"].tolist() == numbers
    with pytest.warns(UserWarning, match="kept as text.*list the column"):
        assert read(column(*cells), {})["net_income"].tolist() == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["€1.200"], "--decimal"),
        (["1,659 €"], "--decimal"),
        (["$5", "€5"], "line 3.*'€5' is not a number"),
        (["$5", "$"], r"line 3.*'\$' is not a number"),
        (["1$2"], "is not a number"),
        (["14.90%"], "14.9 or 0.149"),
        (["1\x002"], "line 2: a NUL"),
    ],
)
def test_amounts_in_doubt_are_refused(read, cells, message):
    with pytest.raises(ReachsetError, match=message):
        read(column(*cells), AMOUNT)


def test_a_long_cell(read):
    assert read(column("x" * 140_000), {})["net_income"][0] == "x" * 140_000


@pytest.mark.parametrize("marker", ["-9", "-9.0"])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_markers_for_missing_values(tmp_path, marker, suffix):
    table = pd.DataFrame(
        {
            "whole": [-9, -90],
            "real": [-9.0, -9.5],
            "narrow": pd.Series([99.9, 2], dtype="float32" if suffix == "parquet" else float),
            "nullable": pd.array([-9, 9], "Int8"),
            "text": [" ?", "a?"],
            "label": pd.Categorical(["?", "a"]),
            "code": pd.Categorical([-9, 1]),
        }
    )
    if suffix == "xlsx":
        pytest.importorskip("openpyxl")
    path = tmp_path / f"people.{suffix}"
    getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
    found = read_table(path, missing=[marker, "?", "99.9"]).assign(other=0)
    assert found.iloc[-1].tolist() == [*table.iloc[1], 0]
    assert found.iloc[0].isna().tolist() == [True] * 7 + [False]


def test_a_marker_is_matched_once_the_decimal_mark_is_known(read):
    found = read(column("-9.000", "-9.000,0", "-9,000"), AMOUNT, decimal=",", missing=["-9"])
    assert found["net_income"].fillna(0).tolist() == [-9000, -9000, 0]


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%d %b %Y", "%Y%m%d", "%Y/%m/%d"]
)
def test_dates(read, form):
    days = pd.to_datetime(["2024-02-01", "2024-01-31"])
    found = read(column(*days.strftime(form), "?"), {}, dates=["Net Income"], missing=["?"])
    assert found["net_income"].tolist() == [*days, pd.NaT]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3.*day or the month first"),
        (["31/01/2024", "01/31/2024"], "line 3.*not a date"),
        (["2024-01-31", "2024-13-01"], "line 3.*not a date"),
        *(([cell], "line 2.*not a date") for cell in ["01/02/24", "45123", "now", "May 5"]),
    ],
)
def test_a_date_is_not_guessed(read, cells, message):
    with pytest.raises(ReachsetError, match=message):
        read(column(*cells), {}, dates=["net_income"])


@pytest.mark.parametrize("zones", [("+01", "+01:00"), ("Z", " UTC"), (" -0530", "-05:30")])
def test_times_keep_their_zone(read, zones):
    cells = [f"2024-01-31 00:15:00{zone}" for zone in zones]
    found = read(column(*cells, ""), {}, dates=["net_income"])["net_income"]
    assert list(map(str, found)) == [*(str(pd.Timestamp(cell)) for cell in cells), "NaT"]


@pytest.mark.parametrize("zone", ["+02", ""])
def test_times_in_two_zones_are_refused(read, zone):
    cells = column("2024-01-31 11:00:00+01", f"2024-07-31 12:00:00{zone}")
    with pytest.raises(ReachsetError, match=r"line 3.*time zone is not \+01"):
        read(cells, {}, dates=["net_income"])
