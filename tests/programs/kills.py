"""Kill a store at random moments as it is made and grown, and compare it with an unbroken run."""

import os
import random
import signal
import sys
import time
import warnings
from pathlib import Path

import fastq
import fastq.run.streaming
from tests.helpers import assert_same_bits

KILLS = 20
study = {
    "config": fastq.Config(if_natural=True),
    "seeds": 400_000,
    "sweep": {"alpha": [0.1, 0.2, 0.3]},
    "record": ["found_natural", "visits"],
    "reduce": ["mean_rpe"],
}
fastq.run.streaming.CHECKPOINT_SECONDS = 0
fastq.simulate(**study | {"seeds": 1})
began = time.perf_counter()
unbroken = fastq.simulate(**study)
whole = time.perf_counter() - began

warnings.filterwarnings("ignore", ".*fork")
moments, kills, number = random.Random(0), 0, 0
while kills < KILLS:
    path = f"{sys.argv[1]}{number}"
    if not (child := os.fork()):
        if not Path(f"{path}-grows").exists():
            fastq.simulate(**study | {"seeds": 150_000}, store=path)
            Path(f"{path}-grows").touch()
        fastq.simulate(**study, store=path)
        os._exit(0)
    time.sleep(moments.uniform(0, whole / 3))
    os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    kills += status != 0
    if status == 0 or kills == KILLS:
        assert_same_bits(fastq.simulate(**study, store=path), unbroken)
        number += 1
print(kills, "kills, same bits")
