"""Times the whole nightly command on `porto/night` beside the two yardsticks, in one run."""

import contextlib
import json
import threading
import time

import psutil
from scenarios import NIGHT, STAGES, arguments, read_table, submit, timed

YARDSTICK = ("spark-submit", "--driver-memory", "4g", "--driver-java-options", "-XX:+UseParallelGC")


class MemoryWatch(threading.Thread):
    """Keeps the most that this process's descendants have held together, shared pages once."""

    peak_mb, daemon = 0, True

    def run(self) -> None:
        """Look every two seconds."""
        while True:
            with contextlib.suppress(psutil.Error):
                held = (p.memory_full_info().pss for p in psutil.Process().children(recursive=True))
                self.peak_mb = max(self.peak_mb, sum(held) >> 20)
            time.sleep(2)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--models", nargs="+", default=["hmm"])
    parser.add_argument("--rounds", type=int, default=2, help="each is reported")
    parser.add_argument("--yardsticks", nargs="*", default=["fastmm", "floor"])
    options = parser.parse_args()
    porto = options.out.resolve() / "porto"
    yardsticks_s: dict[str, float] = {}
    watch = MemoryWatch()
    watch.start()
    for _ in range(options.rounds):
        for mode in options.yardsticks:
            python = f"spark.pyspark.python={options.bench.resolve()}/peer-python"
            taken = timed(*YARDSTICK, "--conf", python, options.bench / "night.py", mode, porto)
            yardsticks_s[mode] = taken
            print(json.dumps({mode: {"whole_s": taken}}), flush=True)
        for model in options.models:
            watch.peak_mb = 0
            taken = submit("recover_city.py", porto / "night.yaml", *NIGHT, "--model", model)
            figures = {"whole_s": taken, "peak_mb": watch.peak_mb}
            figures |= {f"vs_{mode}": round(taken / s, 2) for mode, s in yardsticks_s.items()}
            run = read_table(options.out, "night", "runs").sort_values("finished_at").iloc[-1]
            print(json.dumps({model: figures | run[STAGES].to_dict()}), flush=True)
