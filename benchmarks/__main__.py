"""python -m benchmarks [ANSWERS.jsonl]

The file's rows have `text`. Without one, a built-in paragraph is used.
"""

import json
import sys
from pathlib import Path

from benchmarks import scorers, streaming

texts = [streaming.PROSE] * 50
if len(sys.argv) > 1:
    with Path(sys.argv[1]).open(encoding="utf-8") as rows:
        texts = [json.loads(row)["text"] for row in rows]
streaming.report(texts)
scorers.report(texts)
