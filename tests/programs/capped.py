"""Write and summarise a store under a cap on memory, and print the cap and the store's size."""

import resource
import sys

import numpy as np

import fastq

CAP = 2**30
resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
result = fastq.simulate(seeds=275_000, record=["q"], reduce=["q"], store=sys.argv[1], threads=2)
summary = fastq.stats.summarize(result.q)
np.testing.assert_allclose(summary.sel(statistic="mean"), result.q_mean, rtol=1e-9)
print(CAP, result.q.nbytes)
