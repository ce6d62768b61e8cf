"""Models of random source code, which uses all that the manual allows."""

import random
import textwrap

import numpy as np

import fastq

TEMPLATE = """
def squash(x):
    return x / (1 + abs(x))


class Random(fastq.Model):
    p = fastq.Parameter(0.7)
    flag = fastq.Parameter(True)
    x = fastq.Memory(initial=p)
    y = fastq.Memory()
    row = fastq.Memory("action", initial=0.5)
    v = fastq.Memory("state")
    q = fastq.Memory("state", "action", initial=p)
    e = fastq.Memory("state", "action")
    t = fastq.Memory("state", "action", "state", initial=0.01)

    def begin_trial(self, trial):
        s, n, a, r, flag = trial % len(self.v), 0, trial % len(self.row), 0.3 * trial, trial > 1
{begin_trial}

    def choose(self, s):
        n, a, r, flag = len(self.v) - 1 - s, s % len(self.row), 0.5, s > 0
        return fastq.softmax({choose})

    def learn(self, step):
        s, a, r, n, flag = step.state, step.action, step.reward, step.next_state, step.terminal
{learn}
        return {delta}
"""
FORMS = {
    "state": [
        "s",
        "n",
        "0",
        "-1",
        "s - 1",
        "(s + 1) % len(self.v)",
        "(n if {test} else s)",
        "n // 2",
        "(0.5 + 0.99 * s).astype(int) // 2",
    ],
    "action": ["a", "0", "-1", "a - 1", "np.argmax(np.floor({row} * 3.1 + 0.37))"],
    "test": [
        *("flag", "self.flag", "s == n", "a != 0", "{number} > 0.123", "{number} <= -0.321"),
        *("(not {test})", "({test} and {test})", "({test} or {test})", "({row} > 0.456).any()"),
    ],
    "number": [
        *("r", "self.p", "self.x", "self.y", "0.25", "2", "self.q[{state}, {action}]", "self.v[{state}]"),
        *("self.e[{state}][{action}]", "self.t[s, a, n]", "{row}[{action}]", "{column}[{state}]"),
        *("({number} + {number})", "({number} - {number})", "({number} * {number})", "-{number}"),
        *("({number} / (1 + abs({number})))", "({number} if {test} else {number})", "squash({number})"),
        *("max({number}, {number})", "min({number}, 0, {number})", "max({row})", "sum({row})"),
        *("{number} ** 2", "(1 + abs({number})) ** -0.5", "0.9 ** (s + a)", "np.sign({number} - 0.123)"),
        *(
            "np.exp(-abs({number}))",
            "np.log(1 + abs({number}))",
            "np.tanh({number})",
            "np.sqrt(abs({number}))",
        ),
        *("np.clip({number}, -0.5, self.p)", "np.where({test}, 0.9, 0.1)", "1.0 * {test}", "(s - a) / 3"),
        *("{row}.max()", "{table}.mean()", "np.min({column})", "({row} @ {row})", "({row} > 0.456).sum()"),
        *("(np.log(self.y) if self.y > 0.01 else 0)", "(self.v[s + 1] if s + 1 < len(self.v) else 1)"),
        *("[0.1, 0.2, 0.3, 0.4, 0.5][a]", "np.floor({table} * 3.1 + 0.37).argmax() / 50"),
        *("(7 // (a + 1))", "(5 % (s + 1))", "(1.0 * ({row} > 0.456)).sum()"),
    ],
    "row": [
        *("self.row", "self.q[{state}]", "self.e[{state}, :]", "{table}[{state}]", "{row}[::-1]"),
        *("({row} * {number})", "({row} - {row})", "np.maximum({row}, {number})", "np.tanh({row})"),
        *(
            "np.where({row} > 0.456, {row}, {number})",
            "{table}.mean(axis=0)",
            "({column} @ {table} / len(self.v))",
        ),
        *("(np.arange(len(self.row)) * {number})", "np.array([{number} for _ in range(len(self.row))])"),
        *("fastq.softmax({row})", "np.eye(len(self.row))[a]", "({row} if {test} else {row})"),
    ],
    "column": [
        *("self.v", "self.q[:, {action}]", "self.t[{state}, {action}]", "{table}.max(axis=1)"),
        *("({table} @ {row})", "({column} + {number})", "{column}[::-1]", "{table}.T[{action}]"),
        "(1.0 * (np.arange(len(self.v)) == n))",
    ],
    "table": [
        *("self.q", "self.e", "({table} * {number})", "({table} + {row})", "np.minimum({table}, {table})"),
        *(
            "({table} - {column}[:, None])",
            "np.outer({column}, {row})",
            "(self.t @ {column})",
            "{table}[::-1]",
        ),
    ],
    "write": [
        *("self.x = squash({number})", "self.y += 0.1 * squash({number})", "r = squash({number})"),
        *("self.q[{state}, {action}] += squash({number})", "self.q[s][a] = squash({number})"),
        *("self.v[{state}] = squash({number})", "self.row[{action}] -= 0.5", "self.row[:] = squash({row})"),
        *(
            "self.row = squash({row})",
            "self.e[{state}] = squash({row})",
            "self.q[:, {action}] = squash({column})",
        ),
        *(
            "self.q = squash({table})",
            "self.e *= 0.9",
            "self.q += 0.1 * squash({table})",
            "self.e[::-1] = self.e * 1",
        ),
        *("self.v = squash({column})", "self.v[::2] *= -1", "self.t[s, a] *= 0.5", "self.t[s, a, n] += 0.1"),
        *(
            "self.q, self.e = self.e, self.q",
            "view = self.q[n]; self.q[s, a] = 0.3; self.y = view[a]; view *= 0.5",
        ),
        "old = self.row; self.row = -self.row; self.x = old[0]",
    ],
}


def source_of(seed):
    rng = random.Random(seed)

    class Filler(dict):
        def __init__(self, depth):
            self.depth = depth

        def __missing__(self, kind):
            forms = [form for form in FORMS[kind] if self.depth > 0 or "{" not in form]
            return rng.choice(forms).format_map(Filler(self.depth - 1))

    def block(length, depth):
        lines = []
        for _ in range(length):
            if depth and rng.random() < 0.3:
                lines += [f"if {Filler(1)['test']}:", indent(block(2, depth - 1))]
                lines += ["else:", indent(block(1, depth - 1))] * rng.randint(0, 1)
            else:
                lines.append(Filler(3)["write"])
        return "\n".join(lines)

    def indent(text, levels=1):
        return textwrap.indent(text, "    " * levels)

    return TEMPLATE.format(
        begin_trial=indent(block(1, 1), 2),
        choose=Filler(2)["row"],
        learn=indent(block(rng.randint(1, 4), 1), 2),
        delta=Filler(2)["number"],
    )


def model_of(seed):
    names = {"fastq": fastq, "np": np, "__name__": "random_model"}
    exec(source_of(seed), names)
    return names["Random"]()
