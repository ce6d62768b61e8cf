"""However a request is cut, each agent is in one chunk."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastq import Config
from fastq.request.request import Request
from fastq.run.chunks import Chunks, tapering
from fastq.storage.tiling import size_of


@given(
    st.lists(st.integers(1, 7), max_size=2),
    st.integers(1, 3000),
    st.sampled_from([1, 1000, 10**6]),
    st.integers(1, 9),
)
def test_tapering_chunks_take_the_agents_in_order(lengths, seeds, trials, threads):
    sweep = {
        name: np.linspace(0.1, 0.9, length) for name, length in zip(("alpha", "gamma"), lengths, strict=False)
    }
    request = Request(Config(num_trials=trials, dtype="float32"), seeds, sweep, ["q_final"])
    agents = np.arange(request.agents).reshape(request.grid.shape)
    taken = np.concatenate([agents[chunk].ravel() for chunk in tapering(request, threads)])
    assert np.array_equal(taken, agents.ravel())


def test_every_thread_gets_work_and_the_last_chunks_are_small():
    for threads in (2, 64):
        sizes = [
            seeds.stop - seeds.start for (seeds,) in tapering(Request(seeds=2**19, record="q_final"), threads)
        ]
        assert threads < len(sizes) < 8 * threads
        assert max(sizes[-threads:]) < 2**19 / threads / 2


def test_the_final_policies_of_a_large_world_do_not_fill_the_memory():
    config = Config(num_states=5000, protocol="walk", num_trials=2, dtype="float32")
    recording, reducing = (Request(config, 10**6, **{how: "regret"}) for how in ("record", "reduce"))
    for chunks in (tapering(recording, 2), Chunks.plan(recording, "cpu"), Chunks.plan(reducing, "cpu")):
        assert max(map(size_of, chunks)) * 5000 * 3 * 4 <= 2**28
