"""Loading jieba's dictionary in a new process."""

import os
import subprocess
import sys


def test_jieba_prints_nothing_and_writes_no_cache(tmp_path):
    code = (
        "from onmt_wr.text.chinese_segmentation import segment_with_jieba; "
        "print(*segment_with_jieba('他来到 杭研大厦'))"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONUTF8": "1"}
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, env=environment)
    assert result.stdout.decode().strip() == "他 来到 杭研 大厦"
    assert result.stderr == b""
    assert not list(tmp_path.iterdir())
