import gzip

import numpy as np
import pytest

from dppfit._data import limits, read_samples

FOOD = [{"tea", "milk"}, {"tea"}, {"jam", "milk", "tea"}, {"jam"}]
NUMBERS = [{"1", "2"}, {"10"}, {"1", "2", "10"}, {"2"}]
TABLE = [{"b", "c"}, set(), {"a", "b"}]
TREES = ["ash", "bay", "elm", "fig", "fir", "oak", "yew", "box", "gum", "ivy", "may"]
PAIRS = [{"x", "y"}, {"y"}, {"x", "z"}]


@pytest.fixture
def read(tmp_path):
    def run(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_samples(path, **options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "tea,milk\ntea\njam,milk,tea\njam\n",
        "tea;milk\r\ntea\r\njam;milk;tea\r\njam",
        "tea\tmilk\rtea\rjam\tmilk\ttea\rjam\r",
        "tea|milk\ntea\njam|milk|tea\njam\n",
        "tea milk\ntea \n jam  milk tea\njam\n",
        "\ufefftea, milk\n tea\njam , milk, tea\njam\n\n\n",
        '"tea","milk"\n"tea"\n"jam","milk","tea"\n"jam"\n',
        "tea,milk,\ntea,,\njam,milk,tea\njam,,\n,,\n",
        "tea,milk,tea\ntea,tea\njam,milk,tea\njam\n",
        "tea,milk,NA\ntea,NA,NA\njam,milk,tea\njam,NA,NA\n",
        "item1,item2,item3\ntea,milk,\ntea,,\njam,milk,tea\njam,,\n",
        "Baskets\n\nItem 1,Item 2,Item 3\ntea,milk\ntea\njam,milk,tea\njam\n",
        "items\ntea,milk\ntea\njam,milk,tea\njam\n",
        ",0,1,2\n0,tea,milk,\n1,tea,,\n2,jam,milk,tea\n3,jam,,\n",
        "id,items\na,tea,milk\nb,tea\nc,jam,milk,tea\nd,jam\n",
        "T1,tea,milk\nT2,tea\nT3,jam,milk,tea\nT4,jam\n",
        "1,tea,milk\n2,tea\n3,jam,milk,tea\n4,jam\n",
        "# Exported: today\n# Source: till\ntea,milk\ntea\njam,milk,tea\njam\n",
        "sep=;\ntea;milk\ntea\njam;milk;tea\njam\n",
        'items\n"tea,milk"\ntea\n"jam,milk,tea"\njam\n',
        'id,items\n1,"tea, milk"\n2,tea\n3,"jam, milk, tea"\n4,jam\n',
        "items\n\"['tea', 'milk']\"\n['tea']\n\"['jam', 'milk', 'tea']\"\n['jam']\n",
        "{tea, milk}\n{tea}\n{jam, milk, tea}\n{jam}\n",
    ],
)
def test_sets_of_words_as_people_save_them(read, text):
    samples = read(text)
    assert (samples.items, samples.to_sets()) == (["jam", "milk", "tea"], FOOD)


@pytest.mark.parametrize(
    "text",
    [
        "1,2\n10\n1,2,10\n2\n",
        "1 2 \n10 \n1 2 10 \n2 \n",
        "1,2.0,\n10,,\n1,2.0,10.0\n2,,\n",
        "1,2,NaN\n10,NaN,NaN\n1,2,10\n2,NaN,NaN\n",
        "first,second,third\n1,2,\n10,,\n1,2,10\n2,,\n",
        "Registries, spring 2014\n\n1 2\n10\n1 2 10\n2\n",
        "Survey of 2014\n1 2\n10\n1 2 10\n2\n",
        "Survey of 2014\n\n1,2\n10\n1,2,10\n2\n",
        ",0,1,2\n0,1,2,\n1,10,,\n2,1,2,10\n3,2,,\n",
        "id,items\na,1 2\nb,10\nc,1 2 10\nd,2\n",
        'id,items\na,"[1, 2]"\nb,[10]\nc,"[1, 2, 10]"\nd,[2]\n',
        "[1, 2]\n[10]\n[1, 2, 10]\n[2]\n",
    ],
)
def test_sets_of_numbers_as_people_save_them(read, text):
    samples = read(text)
    assert (samples.items, samples.to_sets()) == (["1", "2", "10"], NUMBERS)


@pytest.mark.parametrize(
    "text",
    [
        "c,a,b\n1,0,1\n0,0,0\n0,1,1\n",
        "c a b\n1 0 1\n0 0 0\n0 1 1\n",
        "# c a b\n1.000e+00 0.000e+00 1.000e+00\n0.000e+00 0 0\n0 1 1\n",
        "c;a;b\n1,0;0,0;1,0\n0,0;0,0;0,0\n0,0;1,0;1,0\n",
        "c,a,b\nTRUE,FALSE,TRUE\nFalse,false,FALSE\nno,yes,1.0\n",
        "c,a,b\nT,F,T\nF,F,F\nF,T,T\n",
        "site,c,a,b\nNorth,x,,x\nEast,,,\nWest,,x,x\n",
        "c,a,b,,\n1,0,1,,\n\n0,0,0,,\n0,1,1,,\n,,,,\n",
        "site,c,a,b\nNorth,1,0,1\nEast,0,0,0\nWest,0,1,1\n",
        "site,c,a,b\nNorth,1,,1\nEast,,,\nWest,,1,1\n",
        "c,a,b,site\n1,0,1,North\n0,0,0,East\n0,1,1,West\n",
        ",c,a,b\n0,1,0,1\n1,0,0,0\n2,0,1,1\n",
        "plot,c,a,b\n1,1,0,1\n2,0,0,0\n3,0,1,1\n",
        '"c" "a" "b"\n"1" 1 0 1\n"2" 0 0 0\n"3" 0 1 1\n',
        "Bird survey,,\n,,\nc,a,b\n1,0,1\n0,0,0\n0,1,1\n",
        "Birds, by island\nsite;c;a;b\nNorth;1;0;1\nEast;0;0;0\nWest;0;1;1\n",
        "Bird survey 2024\nc a b\n1 0 1\n0 0 0\n0 1 1\n",
    ],
)
def test_indicators_as_people_save_them(read, text):
    samples = read(text)
    assert (samples.items, samples.to_sets()) == (["c", "a", "b"], TABLE)


@pytest.mark.parametrize(
    "text",
    [
        "order,item\n7,x\n7,y\n3,y\n5,z\n5,x\n",
        "who;what\nann;x\nann;y\nbob;y\ncy;z\ncy;x\ncy;x\n",
        "Sales\n\norder,item,\n7,x,\n7,y,\n\n3,y,\n5,z,\n5,x,\n",
        "Exported,today\n\norder,item\n7,x\n7,y\n3,y\n5,z\n5,x\n",
        ",order,item\n0,7,x\n1,7,y\n2,3,y\n3,5,z\n4,5,x\n",
    ],
)
def test_long_files_as_people_save_them(read, text):
    assert read(text).to_sets() == PAIRS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1\n1\n0\n{}\n", [{"0", "1"}, {"1"}, {"0"}, set()]),
        ("0,1\n0,1\n0,1\n1\n", [{"0", "1"}] * 3 + [{"1"}]),
        ("0 1\n0 2\n1 2\n", [{"0", "1"}, {"0", "2"}, {"1", "2"}]),
        ("1,1,2\n2,3\n1\n", [{"1", "2"}, {"2", "3"}, {"1"}]),
        ("2,3\n1,2\n1\n", [{"2", "3"}, {"1", "2"}, {"1"}]),
        ("2,3\n1,2\n1,3\n", [{"2", "3"}, {"1", "2"}, {"1", "3"}]),
        ("0\n0\n0\n", [{"0"}] * 3),
        ("p1,,\np2,,\np3,,\n", [{"p1"}, {"p2"}, {"p3"}]),
        ("{}\n1,2\n3\n2\n", [set(), {"1", "2"}, {"3"}, {"2"}]),
        ("1,2\n0,0\n0,1\n", [set(), {"2"}]),
        ("id,item\n0,0\n0,2\n1,0\n1,1\n", [{"0", "2"}, {"0", "1"}]),
        ("user,log\nlog\nuser\n", [{"user", "log"}, {"log"}, {"user"}]),
        ("2\n1\n1\n", [{"2"}, {"1"}, {"1"}]),
        ("a,b\na,c\nb,c\n", [{"a", "b"}, {"a", "c"}, {"b", "c"}]),
        ("x,y\nx\nn,y\n", [{"x", "y"}, {"x"}, {"n", "y"}]),
        ("a,b\nc,d\n", [{"a", "b"}, {"c", "d"}]),
        ("item1,item2\nitem2\nitem3\n", [{"item1", "item2"}, {"item2"}, {"item3"}]),
        ("item1,item2\nitem3\n", [{"item1", "item2"}, {"item3"}]),
        ("007,7\n1.10,1.1\n7\n", [{"007", "7"}, {"1.10", "1.1"}, {"7"}]),
        ('"tea, black"\n"tea, green"\ntea\n', [{"tea, black"}, {"tea, green"}, {"tea"}]),
        ("NA,EU\nNA\nEU\n", [{"NA", "EU"}, {"NA"}, {"EU"}]),
        ("milk, whole;tea\ntea;jam\n", [{"milk, whole", "tea"}, {"tea", "jam"}]),
        ('"a,b";c\n"two\nlines";c\n', [{"a,b", "c"}, {"two\nlines", "c"}]),
        ("caf\u00e9,a\ncafe\u0301\n", [{"caf\u00e9", "a"}, {"caf\u00e9"}]),
        ("1,0,1\n0,0,1\n", [{"0", "2"}, {"2"}]),
        ("0,1,2\n1,0,1\n0,0,1\n", [{"0", "2"}, {"2"}]),
        (",0,1\n0,1,1\n1,0,1\n", [{"0", "1"}, {"1"}]),
        ("a,b\n1,0\n0,1\n", [{"a"}, {"b"}]),
        ("a,b\n1,1\n0,0\n1,0\n", [{"a", "b"}, set(), {"a"}]),
        ("site,a,b\nN,1,0\nS,0,1\n", [{"a"}, {"b"}]),
        ("id,item\n1,0\n1,1\n2,1\n3,0\n3,1\n", [{"0", "1"}, {"1"}, {"0", "1"}]),
        ("id,item\n0,0\n0,1\n1,1\n2,0\n2,2\n", [{"0", "1"}, {"1"}, {"0", "2"}]),
        ("id,item\n1,a\n2,\n3,a\n3,b\n", [{"a"}, set(), {"a", "b"}]),
        ("id,item\n1,a\n2,b\n", [{"a"}, {"b"}]),
    ],
)
def test_files_that_resemble_another_layout(read, text, expected):
    assert read(text).to_sets() == expected


@pytest.mark.parametrize(
    ("text", "message", "options", "first"),
    [
        ("a,b\n\nb\n", "line 2 .*blank=", {"blank": "skip"}, {"a", "b"}),
        ('"a\nb",c\nc\n,\nc\n', "line 4 .*blank=", {"blank": "empty"}, {"a\nb", "c"}),
        ("My shop\n\na,b\nb\n", "line 1 .*header=", {"header": True}, {"a", "b"}),
        ("Shop\n" + "a,b\nb\n" * 9, "line 1 .*header=", {"header": False}, {"Shop"}),
        ("Shop\nMay\n\na,b\nb\n", "line 3 .*skip=3", {"skip": 3}, {"a", "b"}),
        ("0,1,2\n" + "0,5,\n3,4,5\n" * 5, "line 1 .*header=", {"header": True}, {"0", "5"}),
        ("0,1\n1,0\n", "line 1 .*layout=", {"layout": "indicator"}, {"1"}),
        ("a\n0\n1\n", "line 2 .*layout=", {"layout": "indicator"}, set()),
        ("1,a\n1,b\n2,a\n", "line 1 .*layout=", {"layout": "long"}, {"a", "b"}),
        ("id,item\n1,a\n2,b\n1,c\n", "line 1 .*layout=", {"layout": "long"}, {"a", "c"}),
        ("a,b;c\nb;c,d\n", "line 1.*separator=", {"separator": ";"}, {"a,b", "c"}),
        ("whole milk\nrye bread\n", "separator=", {"separator": ","}, {"whole milk"}),
        ("1,2\n3,NA,4\n5\n", "line 2 .*layout=", {"layout": "sets"}, {"1", "2"}),
        ("v,a,b\nw,a\nx,b\ny,a\nz,b\n", "line 1 .*row_names=", {"row_names": True}, {"a", "b"}),
        ("tea\ncafé\n".encode("cp1252"), "line 2 .*encoding=", {"encoding": "cp1252"}, {"tea"}),
        ("tea\n".encode("utf-16"), "line 1 .*encoding=", {"encoding": "utf-16"}, {"tea"}),
        ("tea\n".encode("utf-16-le"), "line 1 .*encoding=", {"encoding": "utf-16-le"}, {"tea"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, text, message, options, first):
    with pytest.raises(ValueError, match=message):
        read(text)
    assert read(text, **options).to_sets()[0] == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no sets"),
        ('a,b\n"c,d\ne\n', "not valid CSV"),
        ("a,b,c\n1,0,1\n0,2,0\n1,1,0\n", "line 3 has '2' for item 'b'"),
        ("a,b,c\n1,0,1\n2,0,0\n1,1,0\n", "line 3 has '2' for item 'a'"),
        ("a,b,c\n1,0,1\nNA,0,0\n0,1,1\n", "line 3 has 'NA' for item 'a'"),
        ("a,b,c\n1,0,1\n0,,0\n1,1,0\n", "line 3 has nothing for item 'b'"),
        ("a,b,c\n1,0,1\n0,0\n1,1,0\n", "line 3 has nothing for item 'c'"),
        ("a,b,c\n1,0,1\n0,0,1,1\n1,1,0\n", "line 3 has 4 cells"),
        ("1,NA,1\n0,0,1\n1,1,0\n0,1,0\n", "line 1 has 'NA'"),
        ("a,b,c,d\n5,0,0,3\n0,0,7,2\n0,4,0,9\n", "line 2 has '5' for item 'a'"),
        ("count,a,b\n5,0,0\n3,1,0\n2,1,1\n", "line 2 has a 'count'"),
        ("a,b,a\n1,0,1\n0,0,1\n", "'a', but each item needs"),
        ("id,item,quantity\n1,a,2\n1,b,5\n2,a,3\n", "line 1 starts a table of records.*set_column"),
        ("id,item,quantity\n7,a,1\n7,b,1\n8,a,1\n", "line 1 starts a table of records.*set_column"),
        ("id,item\n1,a\n1,b\n,c\n2,a\n", "line 4 has '' where the id"),
    ],
)
def test_a_faulty_file_is_refused_with_its_name_and_cause(read, text, message):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    "options",
    [
        {"layout": "wide"},
        {"blank": True},
        {"header": 0},
        {"separator": ", "},
        {"encoding": "klingon"},
        {"skip": -1},
    ],
)
def test_a_bad_option_is_named(read, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        read("a,b\n", **options)


def test_every_blank_line_is_an_empty_set_when_asked(read):
    assert read("\n1 2\n\n2\n\n", blank="empty").to_sets() == [
        set(),
        {"1", "2"},
        set(),
        {"2"},
        set(),
    ]


def test_lines_keep_their_numbers_when_equal_ones_are_split_once(read):
    with pytest.raises(ValueError, match="line 41 is blank"):
        read("a,b\nb\n" * 20 + "\nb\n")


def test_labels_are_in_natural_order(read):
    assert read("b10,b2,a\n10,2,a\n2\n").items == ["2", "10", "a", "b2", "b10"]


def test_a_file_of_too_many_lines_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_LINES", 9)
    with pytest.raises(ValueError, match="limit of 9 lines"):
        read("a\n" * 10)


def test_the_size_limit_applies_after_decompression(read, monkeypatch):
    content = gzip.compress(b"a,b\n" * 1000)
    assert len(read(content, name="data.gz")) == 1000
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 3999)
    with pytest.raises(ValueError, match="limit of 3,999 bytes"):
        read(content, name="data.gz")


@pytest.mark.parametrize("layout", ["sets", "indicator", "long"])
def test_random_data_is_read_rightly_or_refused(read, layout):
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(150):
        n_items = rng.integers(2, 12)
        X = rng.random((rng.integers(6, 40), n_items)) < rng.uniform(0.15, 0.8)
        X[np.arange(len(X)), rng.integers(n_items, size=len(X))] = True
        words = np.array(TREES[:n_items])
        labels = [words, np.arange(n_items).astype(str), np.arange(1, n_items + 1).astype(str)][
            0 if layout == "indicator" else rng.integers(3)
        ]
        rows = {
            "sets": [labels[x] for x in X],
            "indicator": [labels, *X.astype(int).astype(str)],
            "long": [["id", "item"], *([str(i), labels[j]] for i, j in np.argwhere(X))],
        }[layout]
        text = "".join(f"{','.join(row)}\n" for row in rows).replace(",", rng.choice([*",;\t "]))
        expected = [set(labels[x]) for x in X]
        try:
            samples = read(text)
        except ValueError:
            refused += 1
            samples = read(text, layout=layout, header=layout != "sets", row_names=False)
        assert samples.to_sets() == expected, text
    assert refused <= 2


def test_arbitrary_text_is_read_or_refused_by_name(read):
    rng = np.random.default_rng(0)
    pieces = [
        *'0011,,,,\n\n\n\n;\t "\rab2',
        "{}",
        "NA",
        "id",
        "item",
        "1.0",
        *"[]'Ax#",
        "#dppfit counted sets",
    ]
    for _ in range(1500):
        text = "".join(rng.choice(pieces, rng.integers(25)))
        options = {
            "layout": rng.choice([None, None, "sets", "indicator", "long"]),
            "blank": rng.choice([None, "empty", "skip"]),
            "header": rng.choice([None, None, True, False]),
            "row_names": rng.choice([None, None, True, False]),
        }
        if options["layout"] is None:
            extras = [{"threshold": 0}, {"transpose": True}, {"set_column": 0, "item_column": 1}]
            options |= rng.choice([{}, {}, {"case": "fold"}, *extras])
        try:
            samples = read(text, **options)
        except ValueError as error:
            assert any(
                word in str(error)
                for word in ("line ", "no sets", "header", "items", "_column", "apply")
            ), text
        else:
            assert all(set(row) <= set(samples.items) for row in samples)


def test_words_that_differ_only_in_case_are_refused_but_codes_are_not(read):
    assert read("m,17a,tea\nM,17A\ntea\n").n_items == 5
    text = "Green Tea,milk\ngreen tea\nmilk,green tea\n"
    with pytest.raises(ValueError, match=r"line 2 has 'green tea'.*'Green Tea'.*case="):
        read(text)
    assert read(text, case="keep").items == ["Green Tea", "green tea", "milk"]
    assert read(text, case="fold").to_sets()[:2] == [{"green tea", "milk"}, {"green tea"}]
    assert read("id,item\n1,Tea\n1,jam\n2,tea\n3,tea\n", case="fold").items == ["jam", "tea"]
    table = read("Tea,jam,tea\n1,0,0\n0,1,1\n0,0,0\n", case="fold")
    assert table.to_sets() == [{"Tea"}, {"Tea", "jam"}, set()]


def test_a_last_column_of_sizes_is_no_item(tmp_path):
    path = tmp_path / "sets.csv"
    for rows in "tea,milk,2\ntea,1\nmilk,jam,tea,3\njam,1\n", "7,9,2\n7,1\n9,4,7,3\n4,1\n":
        path.write_text(rows)
        with pytest.raises(ValueError, match="line 1 ends with a count"):
            read_samples(path)
        assert len(read_samples(path, layout="sets")) == 4
    path.write_text("0,1,2\n0\n0,1\n0,1,2,3\n")
    assert len(read_samples(path)) == 4
