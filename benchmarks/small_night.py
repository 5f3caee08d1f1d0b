"""Times the whole nightly command on ten trips beside a bare `spark-submit`, in one run."""

import json
import statistics
from pathlib import Path

from interfaces import write_part
from scenarios import NIGHT, arguments, submit, timed

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="their median is reported")
    options = parser.parse_args()
    config = write_part(options.out.resolve() / "porto", 10).with_suffix(".yaml")
    bare = ("spark-submit", Path(__file__).with_name("bare_spark.py"))
    rounds = [
        (submit("recover_city.py", config, *NIGHT, "--model=hmm"), timed(*bare))
        for _ in range(options.rounds)
    ]
    night_s, bare_s = map(statistics.median, zip(*rounds, strict=True))
    print(json.dumps({"night_s": night_s, "bare_s": bare_s, "ratio": round(night_s / bare_s, 2)}))
