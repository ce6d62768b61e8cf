"""Random numbers: a hash of an agent's seed label and of the moment that needs one.

There is no generator to advance. An agent's draw at a given trial and step is the same
whatever happened before, so conditions stay paired even when their walks differ in length.
"""

from fastq.engine.agents import integer, real
from fastq.engine.codegen import Agent, Lanes, jit
from fastq.engine.lanes import fma, upto, where
from fastq.engine.layout import Array
from fastq.engine.memory import read

CHOICE, OUTCOME, START = range(3)


@jit
def splitmix64(number: Lanes) -> Lanes:
    z = (number + 1) * 0x9E3779B97F4A7C15
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


@jit
def seed(agent: Agent, labels: Lanes) -> None:
    key = splitmix64(labels)
    agent.key_low, agent.key_high = integer(agent, key), integer(agent, key >> 32)


@jit
def moment(trial: int, step: int, purpose: int) -> Lanes:
    """The half of a draw that all agents share. Its number is negative, as no label is."""
    return splitmix64(~(upto(1) + (trial << 32 | step << 2 | purpose)))


@jit
def uniform(agent: Agent, when: Lanes) -> Lanes:
    """One of 2**23 evenly spaced numbers in (0, 1), the same in float32 and float64."""
    x = (agent.key_low ^ integer(agent, when)) * 0x7FEB352D
    x = ((x ^ x >> 16) + agent.key_high) * integer(agent, when >> 32 | 1)
    return fma(real(agent, x >> 9), 2.0**-23, 2.0**-24)


@jit
def search(thresholds: Array, first: Lanes, count: int, draw: Lanes) -> Lanes:
    """The first of `count` cumulative probabilities, a power of two, that exceeds the draw."""
    while count > 1:
        count >>= 1
        first = where(read(thresholds, first + (count - 1)) <= draw, first + count, first)
    return first
