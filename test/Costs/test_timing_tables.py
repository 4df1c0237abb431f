"""Tables of timings, as spreadsheets in any locale save them."""

import json

import pytest

from .test_target_files import log

CALLS = {"all_reduce": {"8": [[1024, 12.5], [1048576, 1234.25]]}, "reduce": {"2": [[8, 3]]}}
PLAIN = """op,gpus,bytes,microseconds
all_reduce,8,1024,12.5
all_reduce,8,1048576,1234.25
reduce,2,8,3
"""
SAVED = {
    "semicolons": PLAIN.replace(",", ";"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t").replace(".", ","),
    "capitals": PLAIN.upper(),
    "old Mac": PLAIN.replace("\n", "\r").rstrip(),
    "titles": f'\ufeffsep=,\nThe "new" host, in bytes\n,,\n{PLAIN},,,\nMeasured in May,,,\n# idle',
    "joined": PLAIN.replace("\nreduce,2,8,3", "\n\nbytes,microseconds,op,gpus\n8,3,reduce,2"),
    "more columns": """,Microseconds,Note,Bytes,GPUs,Op\r
0,12.5,"two\r\nlines, ""quoted"" ",1024.0,8,AllReduce\r
1, 1234.25 ,,1.048576E+06,8,All Reduce\r
2,3,,8,2,Reduce\r
""",
    "English thousands": PLAIN.replace("1048576,1234.25", '"1,048,576","1,234.25"'),
    "German thousands": "op;gpus;bytes;microseconds\nall_reduce;8;1.024;12,500\n"
    "all_reduce;8;1.048.576;1.234,250\nreduce;2;8;3,000\n",
    "French thousands": "op;gpus;bytes;microseconds\nall_reduce;8;1 024;12,5\n"
    "all_reduce;8;1\u202f048\u202f576;1\u00a0234,25\nreduce;2;8;3\n",
}


def fit(tools, data, *options, status=0):
    (tools.folder / "t.csv").write_bytes(data)
    done = tools.call("shoal-target", "h100", "--timings", "t.csv", *options, status=status)
    return done.stderr if status else json.loads(done.stdout)["transports"]["nccl"]["calls"]


@pytest.mark.parametrize("name", SAVED)
def test_a_table_gives_the_same_curves_however_it_is_saved(tools, name):
    assert fit(tools, SAVED[name].encode()) == CALLS


def test_excels_unicode_text(tools):
    assert fit(tools, SAVED["tabs"].encode("utf-16")) == CALLS


@pytest.mark.parametrize(("separator", "time"), [(",", "1.234"), (";", "1,234"), ("\t", "1.2340")])
def test_three_decimals_follow_the_separators_mark(tools, separator, time):
    text = "op gpus bytes microseconds\nsend 2 8 ".replace(" ", separator) + time
    assert fit(tools, text.encode()) == {"send": {"2": [[8, 1.234]]}}


@pytest.mark.parametrize(
    ("separator", "rows", "message"),
    [
        (";", "send|2|8|1.234", "3: expected a number with one meaning, but '1.234' may be"),
        (",", 'send|2|8|"1,234"', "3: expected a number with one meaning"),
        ("\t", "send|2|8|9\nsend|2|64|1,234", "4: expected a number with one meaning"),
        (";", "send|2|8|1,5\nsend|2|9|2.5", "4: expected a decimal comma, as on line 3"),
        (",", "send|2|8|1,5", "3: expected 4 columns, but got 5; a cell that holds"),
        (",", "send|2|8|", "3: expected microseconds"),
        (",", "send|2|8.5|1", "3: expected bytes"),
        (",", "send|2|8|1\r\n\r\nsned|2|8|1", "5: expected a call such as all_reduce"),
        (",", 'send|2|8|"1\nsend|2|9|2', "3: expected a closing quote"),
        (",", "microseconds|op|gpus|bytes\n#DIV/0!|send|2|8", "4: expected microseconds"),
        (",", "op|gpus|bytes|ms", "3: expected one column called microseconds, but got 0"),
        (",", "op|gpus|bytes|bytes|microseconds", "3: expected one column called bytes"),
    ],
)
def test_an_unclear_table_names_the_line_and_the_cause(tools, separator, rows, message):
    text = f"Title\nop|gpus|bytes|microseconds\n{rows}\n".replace("|", separator)
    assert f"t.csv:{message}" in fit(tools, text.encode(), status=1)


@pytest.mark.parametrize("label", ["[1,0]<stdout>:", " 0: ", "May 4 10:00 "])
def test_a_log_whose_lines_a_launcher_has_labelled(tools, label):
    lines = log("aa", ["8 2 float sum -1 9.0"]).splitlines(keepends=True)
    assert fit(tools, "".join(label + x for x in lines).encode()) == {"all_reduce": {"2": [[8, 9]]}}


def test_a_whole_number_in_a_target_may_be_written_as_a_float(tools):
    (tools.folder / "t.json").write_text('{"format": 1.0, "base": "h100", "memory_bytes": 80e9}')
    assert json.loads(tools.call("shoal-target", "t.json").stdout)["memory_bytes"] == 80 * 10**9


def test_the_new_target_may_not_replace_any_of_its_timings(tools):
    (tools.folder / "u.csv").write_text(PLAIN)
    error = fit(tools, PLAIN.encode(), "--timings", "u.csv", "-o", "t.csv", status=1)
    assert "the same file as --timings" in error
    assert (tools.folder / "t.csv").read_text() == PLAIN
