import bz2
import gzip
import json
import lzma
import re

import duckdb
import pytest
import xopen

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.files.file_source import file_source
from priorflow.producers.files.opening import split_lines
from priorflow.producers.files.reading import Reading
from tests.producers.read_sources import messages_of, read

CLEAN = "date,amount,city,label\n2026-03-13,1234.5,Köln,1\n2026-03-14,0.25,,0\n2026-03-02,,Lyon,1\n2026-03-16,7,Köln,\n"
MARCH = 1_772_323_200 - 86_400
EXPECTED = [
    WireMessage(row, "default", time=MARCH + day * 86_400, label=label, features={"amount": amount, "city": city})
    for row, (day, amount, city, label) in enumerate(
        [(13, 1234.5, "Köln", "1"), (14, 0.25, None, "0"), (2, None, "Lyon", "1"), (16, 7, "Köln", None)], 1
    )
]
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("0.25", "0,25")


def dated(form):
    return re.sub(r"2026-03-(\d\d)", form, CLEAN)


def values(messages):
    return [(m.id, m.time, m.label, list(m.features.values())) for m in messages]


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "decomposed accents": CLEAN.replace("ö", "o\u0308", 1),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": GERMAN,
    "Excel's sep line": "sep=;\n" + GERMAN,
    "title": "Sales, March\n\n" + CLEAN,
    "padded title": "Sales,,,\nExported,2026-04-01,,\n,,,\n" + CLEAN,
    "units": f"{HEADER}\n(UTC),(EUR),,\n{BODY}",
    "totals": CLEAN + "Total,1241.75,,\n",
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "repeated header": CLEAN.replace("2026-03-02", f"{HEADER}\n2026-03-02"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "upper-case header": f"{HEADER.upper()}\n{BODY}",
    "R's row names": HEADER + "\n" + "".join(f'"{n}",{row}\n' for n, row in enumerate(BODY.splitlines(), 1)),
    "pandas' index": f",{HEADER}\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.splitlines(), 1)),
    "labels as floats and text": CLEAN.replace(",1\n", ",1.0\n", 1).replace(",1\n", ',"1"\n'),
    "missing values": CLEAN.replace(",,0", ",NA,0").replace(",,Lyon", ",#DIV/0!,Lyon").replace("Köln,\n", "Köln,NA\n"),
    "money and percent": CLEAN.replace("1234.5", '"$1,234.50"').replace("0.25", "25%"),
    "ISO with a clock": dated(r"2026-03-\1T00:00:00Z"),
    "ISO with an offset": dated(r"2026-03-\1 02:00:00.000+02:00"),
    "day first": dated(r"\1/03/2026"),
    "month first": dated(r"3/\1/26 12:00 AM"),
    "dotted": dated(r"\1.03.2026 01:00+01:00"),
    "year first": dated(r"2026/03/\1"),
    "compact": dated(r"202603\1"),
    "month names": dated(r'"Mar \1, 2026"'),
    "spreadsheet days": dated(lambda found: str(46_081 + int(found[1]))),
    "milliseconds": dated(lambda found: str((MARCH + int(found[1]) * 86_400) * 1000)),
    "microseconds": dated(lambda found: str((MARCH + int(found[1]) * 86_400) * 10**6)),
    "nanoseconds": dated(lambda found: str((MARCH + int(found[1]) * 86_400) * 10**9)),
    "compact with a clock": dated(r"202603\g<1>000000"),
    "compact as floats": dated(r"202603\1.0"),
    "date and clock": dated(r"2026-03-\1,00:00").replace("date,", "date,time,"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "flat JSON": "".join(json.dumps({"Date": m.time, **m.features, "Target": m.label}) + "\n" for m in EXPECTED),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_means_the_same_however_it_was_saved(spelling, tmp_path):
    assert values(read(tmp_path, SPELLINGS[spelling])) == values(EXPECTED)


def test_zstd_and_other_encodings(tmp_path):
    with xopen.xopen(tmp_path / "packed.zst", "wb", threads=0) as file:
        file.write(CLEAN.encode())
    assert read(tmp_path, (tmp_path / "packed.zst").read_bytes()) == EXPECTED
    for encoding in ("utf-16", "cp1252"):
        assert read(tmp_path, CLEAN.encode(encoding), spelling={"encoding": encoding}) == EXPECTED


@pytest.mark.parametrize(
    ("content", "fields", "cause"),
    [
        (CLEAN.encode("cp1252"), {}, "line 2: this is not UTF-8.*--encoding"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        (b"PK\x03\x04 and so on", {}, "workbook"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "cut short"),
        (b"PAR1 and no more", {}, "as Parquet"),
        ('[\n{"a": 1},\n{"a": 2}\n]', {}, "JSON document"),
        ("date,a,label\n01/02/2026,1,x\n02/02/2026,2,y\n", {}, "line 2: '01/02/2026'.*--date-order"),
        ("a;b;label\n1;2;x\n1,234;3;y\n", {}, "line 3: '1,234'.*--decimal"),
        ("time,a,label\n2026-01-02 10:00 EST,1,x\n", {}, "the time .* cannot be read"),
        ("a,a,label\n1,2,x\n", {}, "two columns are named 'a'"),
        ("a,b\n" + "".join(f"1.5,{n}.5\n" for n in range(50)), {}, "--label-field"),
        (CLEAN, {"label_field": "kind"}, "'kind', which is no column. Its columns are 'date'"),
        (CLEAN, {"label_field": "label", "features_field": "amount,label"}, "cannot also be an input"),
    ],
)
def test_what_cannot_be_read_names_its_cause(content, fields, cause, tmp_path):
    with pytest.raises(PriorflowError, match=cause):
        read(tmp_path, content, **fields)


def test_options_settle_what_is_ambiguous(tmp_path):
    content = "date;a;label\n01/03/2026;1,234;x\n"
    (european,) = read(tmp_path, content, spelling={"date_order": "dmy", "decimal": "comma"})
    (american,) = read(tmp_path, content, spelling={"date_order": "mdy", "decimal": "point"})
    assert (european.time - american.time) / 86_400 == 57
    assert (european.features, american.features) == ({"a": 1.234}, {"a": 1234})


@pytest.mark.parametrize(
    ("content", "fields", "first"),
    [
        ("1.5,2,a\n2.5,3.5,a\n", {}, {"label": "a", "features": [1.5, 2]}),
        ("a,1.5,2\na,2.5,3\n", {"label_field": "1"}, {"label": "a", "features": [1.5, 2]}),
        ("x,y,kind\n1.5,2.5,a\n", {}, {"label": "a", "features": {"x": 1.5, "y": 2.5}}),
        ("a,class_name,target\n1,cat,0\n2,dog,1\n", {}, {"label": "0", "features": {"a": 1}}),
        ("time,tip,y\nLunch,1,a\n", {}, {"label": "a", "features": {"time": "Lunch", "tip": 1}}),
        ("UserId,n,y\n007,1,a\n8,1,b\n", {}, {"id": "007", "label": "a", "features": {"n": 1}}),
        ("part,label,0,1\nx,1,0.25,0.75\n", {}, {"label": "1", "scores": {"0": 0.25, "1": 0.75}}),
        ("n,P_OK,P_BAD,y\n9,0.25,0.75,ok\n9,0.5,0.5,bad\n", {}, {"label": "ok", "scores": {"ok": 0.25, "bad": 0.75}}),
        ("p_bad,y\n0.25,ok\n0.5,bad\n", {}, {"label": "ok", "scores": {"ok": 0.75, "bad": 0.25}}),
        ("sand,clay,y\n0.25,0.75,a\n", {"scores_field": ""}, {"label": "a", "features": {"sand": 0.25, "clay": 0.75}}),
        ("small,n,on\n0.004,2.5,1\n0.005,2.5,1\n", {}, {"label": "1", "features": {"small": 0.004, "n": 2.5}}),
        ('scores,y\n"[0.25, 0.75]",a\n', {"classes": ("a", "b")}, {"label": "a", "scores": {"a": 0.25, "b": 0.75}}),
        (
            "shop,risk,y\nnorth,0.25,a\n",
            {"stream_field": "SHOP", "scores_field": "risk", "classes": ("a", "b")},
            {"stream": "north", "label": "a", "scores": {"a": 0.75, "b": 0.25}},
        ),
        ('ham\t"Well" she said to me\nham\tsee you at noon\n', {}, {"label": "ham", "text": '"Well" she said to me'}),
        ('t,b,y\nUp,"two\nlines",a\n', {"text_field": "t,b"}, {"label": "a", "text": "Up\ntwo\nlines"}),
        ('{"text": "up", "Target": 1}\n', {}, {"label": "1", "text": "up"}),
        (
            '{"key": 1, "out": {"p": 0.25}, "truth": 1.0}\n',
            {"id_field": "key", "scores_field": "out.p", "label_field": "truth", "classes": ("0", "1")},
            {"label": "1", "scores": {"0": 0.75, "1": 0.25}},
        ),
    ],
)
def test_columns_find_their_roles(content, fields, first, tmp_path):
    assert read(tmp_path, content, **fields)[0] == WireMessage(**{"id": 1, "stream": "default"} | first)


def test_spaces_split_a_table_but_not_a_column_of_words(tmp_path):
    assert read(tmp_path, '"a" "b" "y"\n"1" 0.5  2 "x"\n"2" 1.5 3 "z"\n')[1].features == {"a": 1.5, "b": 3}
    (tmp_path / "words").write_text("text\nhello there\nbye now\nwell then\n")
    assert messages_of(file_source(tmp_path / "words"))[0].text == "hello there"


def test_a_label_with_no_such_name_is_said_aloud(tmp_path):
    notices = []
    read(tmp_path, "kind,a\nx,1.5\n", notices=notices)
    assert "label 'kind' (the only column that can be)" in notices[0]


def test_rows_keep_their_lines_and_a_bad_one_costs_only_itself(tmp_path):
    rows = ["Title", "", "note,p_a,p_b,label", '"two\nlines",.5,.5,a', "short,1", "", 'x,"0.5"5,.5,a', "x,?,.5,a"]
    (tmp_path / "t.csv").write_text("\n".join([*rows, "x" * 1_500_000, *["x,.2,.8,b"] * 60_000]))
    refused = {}
    chunks = list(file_source(tmp_path / "t.csv", Reading(refuse=refused.__setitem__)).chunks())
    assert [line for chunk in chunks for line in chunk.lines] == [4, *range(11, 60_011)]
    assert sorted(refused) == [6, 8, 9, 10]
    assert "this row's is 2" in refused[6] and "quote" in refused[8] and "'?'" in refused[9] and "limit" in refused[10]


def test_wire_format_passes_through_as_it_is(tmp_path):
    lines = [b"broken \xff", b'{"text":"a",  "other":1}', b"  ", b'{"scores":NaN}']
    (tmp_path / "events").write_bytes(b"\r\n".join([*lines, b""]))
    (chunk,) = file_source(tmp_path / "events").chunks()
    assert (chunk.encoded, chunk.lines) == ([lines[0], lines[1], lines[3]], [1, 2, 4])


@pytest.mark.parametrize("size", range(1, 8))
def test_lines_do_not_depend_on_where_blocks_end(size):
    content = b"\xef\xbb\xbfa\r\n\r\nbc\rd\n\r\re\r\nf"
    blocks = [content[start : start + size] for start in range(0, len(content), size)]
    found = [pair for first, lines in split_lines(blocks, "x", None) for pair in enumerate(lines, first)]
    assert found == list(enumerate(content[3:].splitlines(), 1))


def parquet(tmp_path, query):
    duckdb.sql(f"COPY ({query}) TO '{tmp_path / 'made.parquet'}'")
    return (tmp_path / "made.parquet").read_bytes()


def test_parquet_gives_what_csv_gives(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    columns = (
        "(date::VARCHAR || ' 00:00:00+00')::TIMESTAMPTZ AS date, amount::FLOAT AS amount, city, label::DOUBLE AS y"
    )
    content = parquet(tmp_path, f"SELECT {columns} FROM '{tmp_path / 't.csv'}'")
    assert read(tmp_path, content, "a[1]*.parquet") == read(tmp_path, gzip.compress(content)) == EXPECTED


def test_parquet_may_hold_scores_as_a_struct(tmp_path):
    content = parquet(tmp_path, "SELECT {'a': 0.25, 'b': 0.75} AS scores, 'a' AS label")
    assert read(tmp_path, content) == [WireMessage(1, "default", label="a", scores={"a": 0.25, "b": 0.75})]


@pytest.mark.parametrize(
    ("name", "rows", "width", "classes"),
    [
        ("insects.csv", 5_325, 49, 5),
        ("bank-additional-full.csv", 41_188, 20, 2),
        ("elec.csv", 45_312, 6, 2),
        ("occupancy/datatest.txt", 2_665, 5, 2),
        ("occupancy/datatest2.txt", 9_752, 5, 2),
        ("occupancy/datatraining.txt", 8_143, 5, 2),
    ],
)
def test_real_tables_go_through_as_they_stand(name, rows, width, classes, shared_data, tmp_path):
    examples = read(tmp_path, (shared_data / "tables" / name).read_bytes())
    assert (len(examples), len({example.label for example in examples})) == (rows, classes)
    assert {len(example.features) for example in examples} == {width}
    assert (examples[-1].time is not None) == name.startswith("occupancy")


@pytest.mark.parametrize("cell", ["-12.5", "(12.5)", "12.5-", "12.50 €-", "-1.25E1", "-012.5"])
def test_a_negative_number_is_read_however_it_is_marked(cell, tmp_path):
    rows = read(tmp_path, f"a,label\n{cell},x\n0.5,y\n")
    assert [row.features for row in rows] == [{"a": -12.5}, {"a": 0.5}]


def test_a_columns_name_may_hold_what_json_escapes(tmp_path):
    (row,) = read(tmp_path, '"size ""XL""",a\\b,é,label\n1,2,3,x\n')
    assert row.features == {'size "XL"': 1, "a\\b": 2, "é": 3}


def test_an_id_is_the_same_among_any_others(tmp_path):
    ids = {"e1": "e1", "7": 7, "007": "007", "9f-2": "9f-2", "e2 ": "e2", "-3": "-3"}
    for cells in ([*ids], *([cell] for cell in ids)):
        rows = read(tmp_path, "id,a,label\n" + "".join(f"{cell},1.5,x\n" for cell in cells))
        assert [row.id for row in rows] == [ids[cell] for cell in cells]
