"""A mistake in a model is an error at the user's own line. Each is marked `# here`."""

import math
import random

import numpy as np
import pytest
import scipy.special
import xarray as xr

import fastq
from fastq import Config, Memory, ModelError, Parameter


class Sound(fastq.Model):
    alpha = Parameter(0.5)
    q = Memory("state", "action")
    count = Memory()
    table = np.zeros(1)

    def choose(self, state):
        return fastq.softmax(self.q[state])

    def learn(self, step):
        self.q[step.state, step.action] += self.alpha * step.reward
        return step.reward


ANYWHERE, IN_KERNELS = [], []


def mistake(method, words, devices=ANYWHERE):
    def register(function):
        kind = type(function.__name__, (Sound,), {method: function})
        devices.append(pytest.param(kind, words, id=function.__name__))

    return register


@mistake("learn", "NumPy's functions in place of math's", IN_KERNELS)
def uses_math(self, step):
    return math.exp(step.reward)  # here


@mistake("learn", r"np\.sort cannot be used.*argmax", IN_KERNELS)
def sorts(self, step):
    return np.sort(self.q[step.state])[0]  # here


@mistake("learn", "draws no numbers of its own", IN_KERNELS)
def draws_with_numpy(self, step):
    return np.random.default_rng().random()  # here


@mistake("learn", "differs from one call to the next", IN_KERNELS)
def draws_with_python(self, step):
    return step.reward + random.random()  # here


@mistake("learn", "fixed length", IN_KERNELS)
def loops_freely(self, step):
    value = step.reward + 1
    while value > 0.1:  # here
        value = value / 2
    return value


@mistake("learn", "np.where", IN_KERNELS)
def indexes_by_mask(self, step):
    self.q[self.q > 1] = 1  # here
    return 0


@mistake("learn", "shape")
def adds_unlike_shapes(self, step):
    return (self.q[step.state] + self.q[:, 0]).sum()  # here


@mistake("learn", "shape|sequence")
def puts_a_row_in_a_number(self, step):
    self.q[step.state, step.action] = self.q[step.state]  # here
    return 0


@mistake("learn", r"\.any\(\)")
def branches_on_a_row(self, step):
    return 1 if self.q[step.state] > 0 else 0  # here


@mistake("learn", "write total = fastq.Memory")
def sets_an_undeclared_name(self, step):
    self.total = step.reward  # here
    return 0


@mistake("learn", "did you mean 'alpha'")
def misspells_a_parameter(self, step):
    return self.alpah  # here


@mistake("learn", "did you mean 'next_state'")
def misspells_a_field(self, step):
    return self.q[step.nextstate].max()  # here


@mistake("learn", "chooses_ahead = True")
def wants_the_next_action(self, step):
    return self.q[step.next_state, step.next_action]  # here


@mistake("learn", "is a parameter, and cannot change")
def changes_a_parameter(self, step):
    self.alpha *= 0.9  # here
    return 0


@mistake("learn", "must return one number")
def returns_a_row(self, step):
    return step.reward - self.q[step.state]  # here


@mistake("learn", "out of (range|bounds).*seed 0, trial 0")
def reads_past_the_end(self, step):
    return self.q[step.state + 1, 0]  # here


@mistake("learn", "out of (range|bounds).*seed 0, trial 10")
def writes_past_the_end_later(self, step):
    self.q[step.trial, 0] = 1  # here
    return 0


@mistake("learn", "NaN or infinite")
def divides_by_zero(self, step):
    return step.reward / self.count  # here


@mistake("learn", "too large.*trial 3")
def asserts(self, step):
    assert step.trial < 3, "too large"  # here
    return 0


@mistake("choose", "chance is negative")
def gives_negative_chances(self, state):
    return self.q[state] + [1.5, -0.5, 0]  # here


@mistake("choose", "do not sum to 1")
def forgets_to_divide(self, state):
    return np.exp(self.q[state])  # here


@mistake("choose", "do not sum to 1")
def overflows_a_softmax(self, state):
    weights = np.exp(self.q[state] + 1000)
    return weights / weights.sum()  # here


@mistake("choose", "chance of each of the world's 3 actions")
def returns_an_action(self, state):
    return self.q[state].argmax()  # here


@mistake("choose", "cannot change a memory")
def learns_while_choosing(self, state):
    self.count += 1  # here
    return fastq.softmax(self.q[state])


@mistake("learn", "names such as 'stay'|not with 'stay'")
def compares_with_a_name(self, step):
    return 1 if step.action == "stay" else 0  # here


@mistake("learn", "plain number|read-only")
def counts_in_the_class(self, step):
    self.table[0] += step.reward  # here
    return 0


@mistake("choose", "plain array|cannot be used", IN_KERNELS)
def uses_scipy(self, state):
    return scipy.special.softmax(self.q[state])  # here


@mistake("begin_trail", "did you mean begin_trial")  # here
def misspells_a_hook(self, trial):
    self.count += 1


def assert_blamed(error):
    assert "test_mistakes.py, line" in str(error.value)
    assert str(error.value.line).endswith("# here)")


@pytest.mark.parametrize(
    ("kind", "words", "device"),
    [pytest.param(*each.values, "cpu", id=each.id) for each in ANYWHERE + IN_KERNELS]
    + [pytest.param(*each.values, "python", id=f"{each.id} in Python") for each in ANYWHERE],
)
def test_mistakes_in_methods(kind, words, device):
    config = Config(model=kind, protocol="walk", num_trials=12, steps_per_trial=60)
    with pytest.raises(ModelError, match=f"(?s){words}") as error:
        fastq.simulate(config, seeds=1, record="q_final", device=device)
    assert_blamed(error)


def test_names_that_are_taken():
    class AsVariable(Sound):
        regret = Memory()  # here

    class AsFinal(Sound):
        q_final = Memory()  # here

    class AsField(Sound):
        num_trials = Parameter(3)  # here

    class AsDimension(Sound):
        seed = Parameter(3)  # here

    for kind in (AsVariable, AsFinal, AsField, AsDimension):
        with pytest.raises(ModelError, match="another") as error:
            fastq.simulate(Config(model=kind), seeds=1)
        assert_blamed(error)


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: Memory(0.5), "initial="),  # here
        (lambda: Memory("states"), "'state', 'action'"),  # here
        (lambda: Parameter(2, high=1), "up to 1"),  # here
        (lambda: Parameter("greedy"), "fastq.Option"),  # here
    ],
)
def test_mistakes_in_declarations(declare, words):
    with pytest.raises(ModelError, match=words) as error:
        declare()
    assert_blamed(error)


def test_a_subclass_cannot_drop_the_surge_by_accident():
    class Forgetful(fastq.models.TD):
        def begin_trial(self, trial):  # here
            self.q *= 0.9

    with pytest.raises(ModelError, match=r"super\(\).begin_trial") as error:
        fastq.simulate(Config(model=Forgetful))
    assert_blamed(error)


def test_a_missing_method_is_named():
    class Idle(fastq.Model):  # here
        choose = Sound.choose

    with pytest.raises(ModelError, match=r"learn\(self, step\)") as error:
        fastq.simulate(Config(model=Idle))
    assert_blamed(error)


def test_a_fault_names_the_agent_that_met_it():
    class Fussy(Sound):
        def learn(self, step):
            return np.log(self.alpha + self.count)

    alpha = np.where(np.arange(300) == 211, 0, 0.5)
    with pytest.raises(ModelError, match="seed 1211, trial 0"):
        fastq.simulate(
            Config(model=Fussy), seeds=range(1000, 1300), sweep={"alpha": xr.DataArray(alpha, dims="seed")}
        )


def test_the_branch_not_taken_does_no_harm_and_types_promote():
    class Guarded(Sound):
        seen = Memory("state")

        def learn(self, step):
            if step.state < 9:
                self.seen[step.state + 1] = np.where(step.state > 4, 0.9, 0.1) + (step.state > 6) / 4
            if self.count > 0:
                return np.log(self.count) / self.count
            return 7 // 2 + step.terminal

    result = fastq.simulate(Config(model=Guarded), seeds=1, record=["seen_final", "mean_rpe"])
    np.testing.assert_allclose(result.seen_final[0], [0, *[0.1] * 5, 0.9, 0.9, 1.15, 1.15], rtol=1e-6)
    assert (result.mean_rpe == 3).all()
