from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from facelab.core.lazy import cached_property


def test_two_objects_compute_a_cached_property_at_once_and_keep_it():
    both = Barrier(2, timeout=20)

    class Meeting:
        @cached_property
        def turn(self):
            return both.wait()

    meetings = [Meeting(), Meeting()]
    with ThreadPoolExecutor(2) as pool:
        turns = list(pool.map(lambda each: each.turn, meetings))
    assert sorted(turns) == [0, 1] and [each.turn for each in meetings] == turns
