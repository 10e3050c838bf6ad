import threading

import pytest

from facelab.core.errors import Cancelled
from facelab.core.progress import core_count, parallel_map


def test_results_come_in_order_and_a_batch_inside_a_batch_stays_on_its_thread():
    def outer(number):
        threads = set(parallel_map(lambda _: threading.get_ident(), range(3)))
        return number, threads == {threading.get_ident()}

    assert list(parallel_map(outer, range(20))) == [(number, True) for number in range(20)]


def test_cancelling_leaves_most_of_the_work_undone():
    started = []

    def cancel_at_three(stage, done, total):
        if done == 3:
            raise Cancelled

    with pytest.raises(Cancelled):
        list(parallel_map(started.append, range(10_000), cancel_at_three))
    assert 3 <= len(started) <= 3 + 2 * core_count()
