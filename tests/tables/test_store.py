import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from tests.workers import eventually
from turnfold.tables.chunks import CHUNK_BYTES
from turnfold.tables.store import LogGap, Store

MEMORY = 8_000_000


@pytest.fixture
def store(tmp_path):
    opened = Store(tmp_path, MEMORY, MEMORY)
    yield opened
    opened.close()


def write_all(store):
    while store.write_oldest():
        pass


# One id starts the other, and some entries fill a chunk alone.
STEPS = st.tuples(
    st.sampled_from(["a", "ac", "é"]),
    st.lists(st.sampled_from([0, 9, CHUNK_BYTES]), max_size=5),
    st.booleans(),
)


@settings(max_examples=30)
@given(st.lists(STEPS, max_size=8), st.data())
def test_any_range_reads_back_whatever_was_on_disk_or_in_memory(steps, data):
    with tempfile.TemporaryDirectory() as folder:
        store, logs = Store(Path(folder), MEMORY, MEMORY), {}
        for position, (name, sizes, write) in enumerate(steps):
            log = logs.setdefault(name, [])
            new = [f"{name}{len(log) + index}".encode() + b"." * size for index, size in enumerate(sizes)]
            store.append(0, [(name, len(log), new)], position)
            log += new
            if write:
                write_all(store)
        assert store.conversations(0) == sorted(name for name, log in logs.items() if log)
        for name, log in logs.items():
            after, until = (data.draw(st.integers(0, len(log) + 1)) for _ in range(2))
            seqs = sorted(data.draw(st.sets(st.integers(1, len(log))))) if log else []
            assert store.watermark(0, name) == len(log)
            assert store.entries(0, name, after, until) == log[after:until]
            assert store.pick(0, name, seqs) == [log[seq - 1] for seq in seqs]
        store.close()


def test_entries_that_are_already_there_are_passed_over_and_a_gap_is_refused(store):
    store.append(0, [("c", 0, [b"1", b"2"])], 2)
    write_all(store)
    store.append(0, [("c", 1, [b"2", b"3"])], 3)
    with pytest.raises(LogGap):
        store.append(0, [("c", 4, [b"5"])], 5)
    assert (store.entries(0, "c"), store.position(0)) == ([b"1", b"2", b"3"], 3)


def test_a_position_is_stored_with_its_entries_and_never_ahead_of_them(tmp_path):
    store = Store(tmp_path, MEMORY, MEMORY)
    store.append(3, [("c", 0, [b"written"])], 10)
    write_all(store)
    store.append(3, [("c", 1, [b"lost"])], 20)
    store.close(keep=False)

    store = Store(tmp_path, MEMORY, MEMORY)
    assert (store.entries(3, "c"), store.position(3)) == ([b"written"], 10)
    store.close()


def test_a_slower_reader_cannot_bring_back_an_older_row(store):
    key = "c", "costs", b'"model"'
    store.put_rows(0, "costs", {key: b"2"}, 20)
    write_all(store)
    store.put_rows(0, "costs", {key: b"1"}, 10)
    assert store.row(0, key) == b"2"
    store.put_rows(0, "costs", {key: None}, 30)
    assert store.row(0, key) is None


def test_an_erased_conversation_is_in_no_file_and_stays_out(store, tmp_path):
    marker = b"7f3a9c1e5b8d2406"

    def on_disk():
        return any(marker in file.read_bytes() for file in tmp_path.iterdir() if file.suffix != ".dbtmp")

    store.append(0, [("gone", 0, [marker]), ("kept", 0, [b"other"])], 2)
    store.put_rows(0, "costs", {("gone", "costs", b"1"): marker}, 1)
    write_all(store)
    store.flush_if_due()
    eventually(on_disk)
    store.erase(0, "gone")
    store.append(0, [("gone", 0, [marker])], 3)
    write_all(store)
    assert not on_disk()
    assert (store.conversations(0), store.entries(0, "kept")) == (["kept"], [b"other"])
