"""Data in files of each kind and of any size."""

import gzip
import json
import os
import sys
import tracemalloc
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from ms_custom_ops.finetune.data import dataset, files, reading, shards
from ms_custom_ops.finetune.data.labelling import Document, Labeller
from ms_custom_ops.finetune.data.packing import Rows, Store

from .chat_model import DATA, TALKS, byte_tokenizer, talk, write

RECORDS = [{"messages": messages} for messages in TALKS]


def read(*paths):
    return [example for batch in reading.read(shards.find(map(Path, paths))) for _, example in batch]


def write_parquet(path, records):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.Table.from_struct_array(pyarrow.array(records)), path, row_group_size=2)


def test_parquet_gives_what_json_does_though_it_fills_in_every_key():
    def calling(**arguments):
        call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}
        return {"messages": [*talk("q"), call]}

    records = [*RECORDS, calling(a=1), calling(b="x"), {"text": "t"}, {"instruction": "a", "output": "b"}]
    write(*records)
    write_parquet("no suffix", [{**record, "date": datetime.now()} for record in records])
    assert read("no suffix") == read(DATA)


def test_shards_are_read_in_the_order_of_their_names():
    write(*RECORDS)
    Path("set/data").mkdir(parents=True)
    for name in ("README.md", ".gitattributes", "data/_SUCCESS", "dataset_infos.json"):
        Path("set", name).write_text("no data")
    write_parquet("set/data/train-0.parquet", RECORDS[:2])
    Path("set/data/train-1.jsonl.gz").write_bytes(gzip.compress(json.dumps(RECORDS[2]).encode("utf-16")))
    Path("set/data/train-2.jsonl").touch()
    Path("set/data/train-3.json").write_text(json.dumps(RECORDS[3:]))
    assert read("set") == read(*sorted(Path("set/data").glob("train*"))) == read(DATA)
    write(*RECORDS, path=Path("set/data/test-0.jsonl"))
    for paths in (["set"], sorted(Path("set/data").glob("t*"))):
        with pytest.raises(ValueError, match=r"splits, such as set/data/test-0.jsonl and set/data/train-0"):
            read(*paths)


def test_a_split_is_also_known_by_its_folder_but_not_by_one_above_all_the_data():
    for name in ("dev/set/train/en/0", "dev/set/train/en/1", "dev/set/test/en/0", "dev/more"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write(RECORDS[0], path=Path(name))
    for pattern in ("*", "*/*", "*/*/*"):
        with pytest.raises(ValueError, match="several splits"):
            read(*Path("dev/set").glob(pattern))
    assert len(read("dev/set/train/en/0", "dev/set/train/en/1", "dev/more")) == 3
    with pytest.raises(ValueError, match="may be copies"):
        read("dev/set/train", "dev/set/train/en/1")


def test_a_folder_may_be_validated_on_itself():
    (folder := Path("set")).mkdir()
    write(*RECORDS, path=folder / "a")
    assert shards.find([folder], held=[folder, folder / "a"]) == [folder / "a"]


def test_no_shard_is_passed_over_for_its_name_or_for_a_link():
    for folder in ("set", "disk"):
        Path(folder).mkdir()
    Path("set/LICENSE").write_text("no data")
    Path("set/more").symlink_to("../disk")
    Path("disk/back").symlink_to("../set")
    for name, record in zip(("set/licences.jsonl", "disk/a", "set/readme_qa.jsonl"), RECORDS, strict=False):
        write(record, path=Path(name))
    assert [x.messages for x in read("set")] == TALKS[:3]


@pytest.mark.parametrize(
    "name", ["a.jsonl~", "a.jsonl.bak", "a.jsonl.gz", "a.parquet", "testset.jsonl", "evaluation.jsonl"]
)
def test_a_copy_or_another_split_in_a_folder_is_not_learnt(name):
    Path("set").mkdir()
    for each in ("a.jsonl", name):
        write(*RECORDS, path=Path("set", each))
    for paths in (["set"], ["set/a.jsonl", f"set/{name}"]):
        with pytest.raises(ValueError, match=f"holds (both|several splits).* set/{name}"):
            read(*paths)


@pytest.mark.parametrize("as_spark", [False, True])
def test_parquet_may_have_nanoseconds_within_a_column(as_spark):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    kind = pyarrow.struct({"role": "string", "timestamp": pyarrow.timestamp("ns"), "content": "string"})
    column = pyarrow.array([[{**x, "timestamp": 1} for x in each] for each in TALKS], pyarrow.list_(kind))
    parquet.write_table(pyarrow.table({"messages": column}), DATA, use_deprecated_int96_timestamps=as_spark)
    assert [x.messages for x in read(DATA)] == TALKS


def test_a_pipe_is_read():
    source, sink = os.pipe()
    os.write(sink, json.dumps(RECORDS).encode())
    os.close(sink)
    assert [x.messages for x in read(f"/dev/fd/{source}")] == TALKS
    os.close(source)


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_may_be_cut_anywhere(indent, monkeypatch):
    values = [{"a": [True, None, -1.5e-3, -np.inf, '大"\\😀', {"b": "x" * n}]} for n in range(30)]
    DATA.write_text(" \n" + json.dumps(values, indent=indent) + "\n")
    for size in range(1, 40):
        monkeypatch.setattr(files, "PIECE", size)
        assert [value for _, value in files.records(DATA, "utf-8", lambda _: None)] == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"PK\3\4\0", "a zip archive"),
        (b"\x28\xb5\x2f\xfd\0", "zstd"),
        (b"PAR1 and no more", "truncated or damaged Parquet"),
        (gzip.compress(b'{"text": "a"}\n' * 99)[:-9], "truncated or damaged"),
        (b'{"text": "a"}\n' * 999 + b'{"text": "\xe9"}', r"not utf-8 text \(see line 1000\)"),
        (b'{"text": "a"}\n' * 1500 + b"{}", "line 1501: needs to look like"),
        (b"{}\n" * 99, "line 10: .*\nand more$"),
        (b'{"text": "' + b"a" * 2**18, "line 1: a record is longer than the limit"),
        (b'[\n{"text": "' + b"a" * 2**18, "line 2: a record is longer than the limit"),
    ],
    ids=lambda x: x[:20] if isinstance(x, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(content, message, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_RECORD", 2**16)
    DATA.write_bytes(content)
    with pytest.raises(ValueError, match=f"(?s)data.jsonl.*{message}"):
        read(DATA)


def test_parquet_without_pyarrow_gives_the_install_command(monkeypatch):
    DATA.write_bytes(b"PAR1")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(RuntimeError, match="pip install 'pyarrow"):
        read(DATA)


def test_each_document_goes_into_the_first_of_the_fullest_rows_that_have_room():
    sizes, store, expected = np.random.default_rng(0).integers(2, 40, 300), Store(32), []
    for number, size in enumerate(sizes):
        ids = np.full(size, number, np.int32)
        store.add([Document(ids, np.where(np.arange(size) > 0, ids, -100))])
    for number in sorted(range(300), key=lambda number: -sizes[number]):
        tokens = [(number, number if place else -100, place) for place in range(min(sizes[number], 32))]
        if not (fitting := [row for row in expected if len(row) + len(tokens) <= 32]):
            expected += (fitting := [[]])
        max(fitting, key=len).extend(tokens)
    rows = Rows(store, np.arange(300))
    padded = [row + [(0, -100, 0)] * (32 - len(row)) for row in expected]
    np.testing.assert_array_equal(rows[np.arange(len(rows))], np.transpose(padded, (0, 2, 1)))
    assert rows.tokens_in(np.arange(len(rows))) == rows.answer_tokens + 300 == np.minimum(sizes, 32).sum()


def test_memory_grows_by_a_few_bytes_for_each_token(monkeypatch, capsys):
    monkeypatch.setattr(reading, "BATCH_CHARACTERS", 2**12)
    labeller, peaks = Labeller(byte_tokenizer(), datetime.now(), 1024), []
    for count in (100, 1100):
        DATA.write_text(json.dumps([{"text": "word " * 200}] * count))
        tracemalloc.start()
        rows = dataset.all_rows(reading.read([DATA]), labeller, 1024)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert 4 < (peaks[1] - peaks[0]) / 10**6 < 5 and rows.nbytes == pytest.approx(4 * 1100 * 1000, rel=0.02)
    assert "tokenising" in capsys.readouterr().err
