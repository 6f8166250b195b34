"""Inputs and helpers that the tests of `t2f serve` share."""

import base64
import re

TEXTS = ["没戴眼镜的老奶奶", "戴眼镜的老奶奶", "卷发的女孩", "a bald man"]
TIMEOUT_SECONDS = 180
VALID_FIELDS = {"text": "男人", "seed": 0, "guidance": 2, "n": 1, "kept": []}


def extract_pngs(html):
    return [base64.b64decode(data) for data in re.findall(r'href="data:image/png;base64,([^"]+)"', html)]


def request_faces(client, **fields):
    return client.post("/faces", json=VALID_FIELDS | fields)
