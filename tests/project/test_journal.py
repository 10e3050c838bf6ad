import errno
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facelab.core.project.journal import PAGE, JournaledFile

WRITE = st.tuples(st.integers(0, 5 * PAGE), st.integers(1, 2 * PAGE), st.integers(1, 255))


def content(journal):
    buffer = bytearray(journal.seek(0, os.SEEK_END))
    journal.seek(0)
    journal.readinto(buffer)
    return bytes(buffer)


def write(journal, model, offset, length, value):
    data = bytes([value]) * length
    journal.seek(offset)
    journal.write(data)
    model.extend(bytes(max(0, offset - len(model))))
    model[offset : offset + length] = data


@given(st.lists(WRITE | st.just("commit"), max_size=12))
def test_it_reads_like_a_plain_file_and_only_commits_reach_the_disk(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("journal") / "file"
    path.write_bytes(saved := b"x" * (PAGE + 100))
    model = bytearray(saved)
    with JournaledFile(path, writable=True) as journal:
        for step in steps:
            if step == "commit":
                journal.commit()
                saved = bytes(model)
            else:
                write(journal, model, *step)
            assert content(journal) == model
            assert path.read_bytes() == saved


class FailingDisk:
    """Stops for good after so many bytes, part-way through a write."""

    def __init__(self, disk, budget):
        self.disk, self.budget = disk, budget

    def write(self, data):
        if self.budget <= 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        written = self.disk.write(data[: self.budget])
        self.budget -= written
        return written

    def truncate(self, size):
        if self.budget <= 0:
            raise OSError(errno.EIO, "Input/output error")
        return self.disk.truncate(size)

    def __getattr__(self, name):
        return getattr(self.disk, name)


@pytest.mark.parametrize("retry", [False, True])
def test_a_commit_cut_at_any_byte_leaves_the_old_content_or_the_new(tmp_path, retry):
    path, old, outcomes = tmp_path / "file", b"x" * (3 * PAGE + 100), set()
    for budget in range(1, 8 * PAGE, 509):
        path.write_bytes(old)
        new = bytearray(old)
        with JournaledFile(path, writable=True) as journal:
            write(journal, new, 10, PAGE, 1)
            write(journal, new, 3 * PAGE, PAGE, 2)
            disk = journal._disk = FailingDisk(journal._disk, budget)
            try:
                journal.commit()
            except OSError:
                assert content(journal) == new
            if retry:
                disk.budget = 1 << 30
                write(journal, new, 4 * PAGE - 50, 200, 3)
                journal.commit()
        with JournaledFile(path, writable=False) as reader:
            seen = content(reader)
        assert seen == new or (not retry and seen.startswith(old))
        outcomes.add(seen == new)
        with JournaledFile(path, writable=True) as writer:
            writer.recover()
        assert path.read_bytes() == seen
    assert outcomes == ({True} if retry else {True, False})
