import logging

import numpy as np

from colonoq_web.private_logs import PrivateFormatter


def test_numpys_numbers_are_shown_and_text_is_not():
    arguments = np.float32(0.5), np.int64(3), "Smith"
    record = logging.makeLogRecord({"name": "inference", "msg": "%.2f %d %s", "args": arguments})
    assert PrivateFormatter().format(record) == "inference: 0.50 3 (hidden)"
