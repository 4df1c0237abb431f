"""`shoal.compile`: its options, its errors and its cache."""

import numpy as np
import pytest
import shoal
from shoal._core import cache, compiler

from .programs import SUM, identity, run_python

BIG_SUM = SUM.replace("3xf32", "1024xf32")


def test_options_are_keywords():
    report = shoal.compile(BIG_SUM, replicas=4, chunk_bytes=1024).report
    assert sum(call["bytes"] * call["times"] for call in report["calls"]) == 4096
    assert {(call["bytes"], call["group_size"]) for call in report["calls"]} == {(1024, 4)}


def test_the_report_is_the_one_that_the_tools_write(tools):
    source = tools.source(BIG_SUM)
    expected = tools.run(source, ["random"], "--replicas", 2, "-O0", "--deterministic").report
    assert shoal.compile(source, replicas=2, optimize=False, deterministic=True).report == expected


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"chunk_byte": 4}, TypeError, "unknown option 'chunk_byte'; did you mean 'chunk_bytes'"),
        ({"chunk_bytes": -1}, shoal.Error, "^chunk_bytes: expected a positive size"),
        ({"replicas": 2.5}, shoal.Error, "^replicas: expected a whole number .* got '2.5'"),
        ({"deterministic": "no"}, TypeError, "expected True or False as deterministic"),
        ({"backend": "tpu"}, shoal.Error, "^backend: expected threads"),
        ({"timeout": 0}, shoal.Error, "^timeout: expected a number of seconds"),
        ({"devices": 2}, TypeError, "expected a list of GPU numbers"),
        ({"devices": [0, -1]}, ValueError, "expected a list of GPU numbers"),
        ({"devices": [0, 1]}, shoal.Error, "expected no devices"),
        ({"entry": "other"}, shoal.Error, "other"),
    ],
)
def test_a_bad_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        shoal.compile(SUM, **{"replicas": 2} | options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SUM.replace("add %x", "add %y"), r"<string>:3:\d+: error: .*undeclared"),
        ("(" * 100_000, "nested at most"),
        (b"\xff\0 no text", "<string>:1:1: error"),
        ("", "main"),
    ],
    ids=["undeclared", "deep", "binary", "empty"],
)
def test_a_bad_program_raises_its_diagnostics(text, message):
    with pytest.raises(shoal.Error, match=message):
        shoal.compile(text, replicas=2)


def test_a_warning_is_given_every_time(tools):
    lowered = tools.lower(SUM, "replicas=2")
    for _ in range(2):
        with pytest.warns(UserWarning, match="lowered already"):
            shoal.compile(lowered, chunk_bytes=64)


def test_remarks_are_a_warning_at_the_traced_line(recwarn):
    def total(x, y):
        return shoal.all_reduce(x) + shoal.all_reduce(y)

    x = np.ones((2, 8), np.float32)
    shoal.jit(total, replicas=2)(x, x)
    assert not recwarn
    line = total.__code__.co_firstlineno + 1
    for _ in range(2):
        with pytest.warns(UserWarning, match=rf"test_compile.py:{line}:\d+: remark: made sum"):
            assert np.all(np.asarray(shoal.jit(total, replicas=2, remarks=True)(x, x)) == 4)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    calls, original = [], compiler.compile_source
    monkeypatch.setattr(
        compiler, "compile_source", lambda *args: calls.append(args) or original(*args)
    )
    return calls


def test_another_process_finds_the_program_in_the_cache(folder, compilations):
    run_python("shoal.compile(SUM, replicas=2)")
    assert shoal.compile(SUM, replicas=2)([[1, 2, 3], [4, 5, 6]]).piece(1).tolist() == [5, 7, 9]
    assert not compilations


def test_the_text_the_options_and_the_build_are_in_the_key(folder, compilations, monkeypatch):
    shoal.compile(SUM, replicas=2)
    shoal.compile(SUM, replicas=3)
    shoal.compile(SUM.replace("add", "max"), replicas=2)
    monkeypatch.setattr("shoal._core.cache.compiler_identity", lambda: "another")
    shoal.compile(SUM, replicas=2)
    assert len(compilations) == len(list(folder.iterdir())) == 4


@pytest.mark.parametrize("kept", [0, 10, -1])
def test_a_damaged_entry_is_replaced(folder, compilations, kept):
    shoal.compile(SUM, replicas=2)
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:kept])
    shoal.compile(SUM, replicas=2)
    shoal.compile(SUM, replicas=2)
    assert len(compilations) == 2


@pytest.mark.parametrize("setting", ["", "/dev/null/cache"])
def test_the_cache_may_be_off_or_unwritable(compilations, monkeypatch, setting):
    monkeypatch.setenv("SHOAL_CACHE_DIR", setting)
    assert [shoal.compile(SUM, replicas=2).replicas for _ in range(2)] == [2, 2]
    assert len(compilations) == 2


def test_a_folder_that_anyone_can_write_is_not_used(folder):
    folder.mkdir()
    folder.chmod(0o777)
    shoal.compile(SUM, replicas=2)
    assert not list(folder.iterdir())


def test_the_default_folder_is_under_xdg_cache_home(tmp_path, monkeypatch):
    monkeypatch.delenv("SHOAL_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    shoal.compile(SUM, replicas=2)
    assert len(list((tmp_path / "shoal").iterdir())) == 1


def test_the_cache_drops_only_its_own_oldest_entries(folder, compilations, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 2)
    folder.mkdir()
    (folder / "notes.txt").touch()
    for size in (1, 2, 3, 3, 2):
        shoal.compile(identity(f"{size}xf32"), replicas=1)
    assert len(compilations) == 3
    assert len(list(folder.iterdir())) == 3
    assert (folder / "notes.txt").exists()


@pytest.mark.parametrize("bits", [8, 64])
def test_an_unsigned_argument_takes_no_negative_value(bits):
    t = f"tensor<2xui{bits}>"
    program = shoal.compile(f"func.func @main(%x: {t}) -> {t} {{ return %x : {t} }}", replicas=1)
    assert np.asarray(program(np.array([[0, 127]], f"int{bits}"))).tolist() == [[0, 127]]
    with pytest.raises(ValueError, match=f"no negative value for uint{bits}, but got -1"):
        program(np.array([[5, -1]], f"int{bits}"))
