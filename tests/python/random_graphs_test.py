"""Random programs with nested branches and loops, as graphs and as plain Python on NumPy.

Their constants, variables and placeholders are captured at every depth, fed or not, and differentiated by.
`TENSACT_SEEDS` says how many programs to try.
"""

import itertools
import os
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensact as ta

SEEDS = int(os.environ.get("TENSACT_SEEDS", "60"))
DEEPEST = 3
SCALAR, ROW, BATCH, MATRIX = (), (3,), (None, 3), (3, 3)
EXECUTORS = [{}, {"passes": False}, {"device": "emulator"}]


@dataclass(frozen=True)
class Name:
    number: int
    shape: tuple


@dataclass
class Source:
    """`built` is in the graph, and `actual` is what a run must use. They differ if it is fed."""

    kind: str
    built: np.ndarray
    actual: np.ndarray
    fed: bool


class InPython:
    """Runs a program at once."""

    ops = np

    def __init__(self, sources, training):
        self.sources, self.flag = sources, training

    def source(self, name):
        return self.sources[name]

    def training(self):
        return self.flag

    def cond(self, predicate, then, otherwise):
        return then() if predicate else otherwise()

    def repeat(self, count, body, carry):
        for _ in range(count):
            carry = body(carry)
        return carry

    def scan(self, body, carry, rows):
        outputs = []
        for row in rows:
            carry, output = body(carry, row)
            outputs.append(output)
        return carry, np.reshape(outputs, (-1, 3))


class InGraph:
    """Builds a program. Each source is made where it is first used, be that inside a branch."""

    ops, cond, scan = ta, staticmethod(ta.cond), staticmethod(ta.scan)

    def __init__(self, sources):
        self.graph, self.sources, self.values = ta.Graph(), sources, {}

    def source(self, name):
        if name not in self.values:
            source = self.sources[name]
            if source.kind == "constant":
                self.values[name] = self.graph.constant(source.built)
            elif source.kind == "variable":
                self.values[name] = self.graph.variable(f"v{name.number}", source.built)
            else:
                self.values[name] = self.graph.placeholder(f"p{name.number}", source.built.dtype, name.shape)
        return self.values[name]

    def training(self):
        return ta.training_flag(self.graph)

    def repeat(self, count, body, carry):
        start = [self.graph.constant(0), *carry]
        return ta.while_loop(lambda i, *_: i < count, lambda i, *values: [i + 1, *body(list(values))], start)[1:]


def run_block(block, machine, known, replaced=None):
    known = dict(known)
    for names, compute in block:
        known.update(zip(names, compute(machine, known), strict=True))
        known.update({name: replaced[name] for name in names if name in (replaced or {})})
    return known


class Program:
    """A block is a list of statements: some new names, and a function of a machine and of the names known so far."""

    def __init__(self, seed):
        self.rng, self.numbers, self.sources = np.random.default_rng(seed), itertools.count(), {}
        self.batch = int(self.rng.integers(1, 5))
        starts = [self.new_source(shape) for shape in (SCALAR, ROW, BATCH, MATRIX)]
        self.names = [names[0] for names, _ in starts]
        self.block = starts + self.new_block(self.names, 0, 5)
        self.results = self.names[-4:]

    def choose(self, choices):
        return choices[self.rng.integers(len(choices))]

    def pick(self, scope, *shapes):
        """Recent values are likelier, which makes long chains."""
        fitting = [name for name in scope if not shapes or name.shape in shapes]
        return self.choose(fitting[-2:] if self.rng.random() < 0.5 else fitting)

    def name(self, shape):
        return Name(next(self.numbers), shape)

    def draw(self, shape):
        return np.asarray(self.rng.uniform(-1, 1, [self.batch if size is None else size for size in shape]))

    def declare(self, shape, draw):
        kind = "placeholder" if None in shape else self.choose(["constant", "constant", "variable", "placeholder"])
        name, built, fed = self.name(shape), draw(), kind == "placeholder" or self.rng.random() < 0.4
        self.sources[name] = Source(kind, built, draw() if fed else built, fed)
        return name

    def new_source(self, shape):
        name = self.declare(shape, lambda: self.draw(shape))
        return [name], lambda machine, _: [machine.source(name)]

    def new_block(self, scope, depth, length):
        """Adds its names to `scope`."""
        plain = [self.unary, self.binary, self.binary, self.product, self.reduction, self.where, self.fresh]
        nested = [self.cond, self.repeat, self.scan]
        block = []
        for _ in range(length):
            nests = self.rng.random() < 0.5 * (1 - depth / DEEPEST)
            block.append(self.choose(nested if nests else plain)(scope, depth))
            scope.extend(block[-1][0])
        return block

    def new_region(self, scope, depth, arguments, shapes):
        """A function of a machine, what is known outside and the arguments. It gives values of these shapes."""
        inner = [*scope, *arguments]
        block = self.new_block(inner, depth + 1, self.rng.integers(0, 4))
        terms = [(self.pick(inner, shape), self.pick(inner, shape, SCALAR), self.rng.random()) for shape in shapes]

        def region(machine, outside, values):
            known = run_block(block, machine, outside | dict(zip(arguments, values, strict=True)))
            return [known[a] if luck < 0.25 else machine.ops.sin(known[a] + known[b]) for a, b, luck in terms]

        return region

    def new_predicate(self, scope):
        given, x = self.declare(SCALAR, lambda: np.array(self.rng.random() < 0.5)), self.pick(scope)
        return self.choose([
            lambda machine, _: machine.source(given),
            lambda machine, _: machine.training(),
            lambda machine, known: machine.ops.sum(known[x]) > 0.1,
        ])  # fmt: skip

    def operands(self, scope):
        a = self.pick(scope)
        return a, self.pick(scope, a.shape, SCALAR, ROW if a.shape else SCALAR)

    def fresh(self, *_):
        return self.new_source(self.choose([SCALAR, ROW, MATRIX]))

    def unary(self, scope, _):
        x, op = self.pick(scope), self.choose(["tanh", "sin", "cos", "negative"])
        return [self.name(x.shape)], lambda machine, known: [getattr(machine.ops, op)(0.5 + known[x])]

    def binary(self, scope, _):
        a, b = self.operands(scope)
        op = self.choose([lambda a, b: a + b, lambda a, b: b - a, lambda a, b: a * b, lambda a, b: a / (2 + b * b)])
        return [self.name(a.shape)], lambda _, known: [op(known[a], known[b])]

    def product(self, scope, _):
        a, b = self.pick(scope, ROW, BATCH, MATRIX), self.pick(scope, MATRIX)
        return [self.name(a.shape)], lambda machine, known: [machine.ops.tanh(known[a] @ known[b])]

    def reduction(self, scope, _):
        x, op = self.pick(scope, ROW, BATCH, MATRIX), self.choose(["sum", "mean"])
        return [self.name(x.shape[1:])], lambda machine, known: [getattr(machine.ops, op)(known[x], 0)]

    def where(self, scope, _):
        predicate, (a, b) = self.new_predicate(scope), self.operands(scope)
        return [self.name(a.shape)], lambda m, known: [m.ops.where(predicate(m, known), known[a], known[b])]

    def cond(self, scope, depth):
        predicate, shapes = self.new_predicate(scope), [self.pick(scope).shape for _ in range(self.choose([1, 1, 2]))]
        yes, no = (self.new_region(scope, depth, [], shapes) for _ in range(2))

        def compute(m, known):
            return m.cond(predicate(m, known), lambda: yes(m, known, []), lambda: no(m, known, []))

        return [self.name(shape) for shape in shapes], compute

    def carried(self, scope):
        initial = [self.pick(scope) for _ in range(self.choose([1, 2]))]
        return initial, [name.shape for name in initial]

    def repeat(self, scope, depth):
        count, (initial, shapes) = self.declare(SCALAR, lambda: np.array(self.rng.integers(4))), self.carried(scope)
        body = self.new_region(scope, depth, [self.name(shape) for shape in shapes], shapes)

        def compute(m, known):
            return m.repeat(m.source(count), lambda carry: body(m, known, carry), [known[name] for name in initial])

        return [self.name(shape) for shape in shapes], compute

    def scan(self, scope, depth):
        rows, (initial, shapes) = self.pick(scope, BATCH, MATRIX), self.carried(scope)
        body = self.new_region(scope, depth, [self.name(shape) for shape in [*shapes, ROW]], [*shapes, ROW])

        def compute(machine, known):
            def step(carry, row):
                *carry, output = body(machine, known, [*carry, row])
                return carry, output

            carry, outputs = machine.scan(step, [known[name] for name in initial], known[rows])
            return [*carry, outputs]

        return [self.name(shape) for shape in [*shapes, rows.shape]], compute

    def run(self, machine, replaced=None):
        """All names of the top level, and a loss."""
        known = run_block(self.block, machine, {}, replaced)
        return known, sum(machine.ops.sum(machine.ops.sin(known[name] + i)) for i, name in enumerate(self.results))


class Trial:
    def __init__(self, seed):
        self.program = program = Program([int(os.environ.get("TENSACT_SEED", "0")), seed])
        self.machine = machine = InGraph(program.sources)
        self.known, self.loss = program.run(machine)
        self.training = program.choose([True, False])
        sources = {name: program.sources[name] for name in machine.values}
        self.feeds = {machine.values[name]: source.actual for name, source in sources.items() if source.fed}
        self.reals = [name for name, source in sources.items() if source.actual.dtype.kind == "f"]

    def expect(self, moves=(), replaced=None):
        """With each source moved by its part of each of `moves`."""
        sources = {name: source.actual for name, source in self.program.sources.items()}
        for distance, direction in moves:
            sources |= {name: sources[name] + distance * part for name, part in direction.items()}
        return self.program.run(InPython(sources, self.training), replaced)

    def results(self, fetches, feeds=()):
        """From each kind of executor."""
        for options in EXECUTORS:
            with ta.Executor(self.machine.graph, threads=2, training=self.training, **options) as ex:
                yield options, ex.run(fetches, self.feeds | dict(feeds))

    def direction(self, names):
        return {name: self.program.draw(name.shape) for name in names}

    def slopes(self, y, direction):
        """The gradient of `y` times its part of the direction, for each source."""
        graph, values = self.machine.graph, [self.machine.values[name] for name in direction]
        return [
            graph.constant(0.0, ta.float64) if gradient is None else ta.sum(gradient * ta.with_shape(part, value.shape))
            for gradient, part, value in zip(
                ta.gradients(y, values), map(graph.constant, direction.values()), values, strict=True
            )
        ]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_values_and_gradients_are_those_of_plain_python(seed):
    trial, step = Trial(seed), 1e-6
    direction = trial.direction(trial.reals)
    known, _ = trial.expect()
    differences = [
        (trial.expect([(step, {name: part})])[1] - trial.expect([(-step, {name: part})])[1]) / (2 * step)
        for name, part in direction.items()
    ]
    for options, (values, slopes) in trial.results([trial.known, trial.slopes(trial.loss, direction)]):
        for name, value in values.items():
            assert np.shape(value) == np.shape(known[name])
            assert_allclose(value, known[name], rtol=1e-9, atol=1e-11, err_msg=f"{name}, {options}")
        assert_allclose(slopes, differences, rtol=1e-5, atol=1e-6, err_msg=str(options))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_value_that_is_fed_replaces_what_would_be_computed(seed):
    trial = Trial(seed)
    computed = [name for name in trial.known if name not in trial.program.sources]
    replaced = trial.direction([trial.program.choose(computed) for _ in range(2)])
    _, expected = trial.expect(replaced=replaced)
    for options, loss in trial.results(trial.loss, {trial.known[name]: part for name, part in replaced.items()}):
        assert_allclose(loss, expected, rtol=1e-9, atol=1e-11, err_msg=str(options))


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_second_derivatives_are_those_of_plain_python(seed):
    trial, step = Trial(seed), 1e-5
    u, v = trial.direction(trial.reals), trial.direction(trial.reals)
    corners = [a * b * trial.expect([(a * step, u), (b * step, v)])[1] for a in (1, -1) for b in (1, -1)]
    for options, bend in trial.results(sum(trial.slopes(sum(trial.slopes(trial.loss, u)), v))):
        assert_allclose(bend, sum(corners) / (2 * step) ** 2, rtol=1e-4, atol=1e-4, err_msg=str(options))
