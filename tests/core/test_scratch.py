"""Memory is handed out again only once nothing refers to it."""

import numpy as np

from panopticeval.core.scratch import recycled


def test_a_view_keeps_its_values_however_often_others_ask():
    views = []
    for value in range(10):
        own = recycled("kept", 8, np.int64)
        own[:] = value
        views.append(own[2:6][1:].view(np.uint64))
        del own
    assert [view.tolist() for view in views] == [[value] * 3 for value in range(10)]


def test_memory_that_nothing_refers_to_is_used_again():
    recycled("freed", 8, np.int64)[:] = 1234
    assert recycled("freed", 8, np.int64).tolist() == [1234] * 8
