"""Values at the edges: captured constants, small integers, equal numbers, infinities, training and batch axes."""

import json
import operator
import re
import shutil

import numpy as np
import pytest
from conftest import ROOT, this_line
from numpy.testing import assert_allclose, assert_array_equal

import tensact as ta

FIXTURES = ROOT / "tests/python/fixtures"
on_each_device = pytest.mark.parametrize("device", ["cpu", "emulator"])


def evaluate(fetches, feeds, **options):
    with ta.Executor(next(iter(feeds)).graph, threads=2, **options) as ex:
        return ex.run(fetches, feeds)


def test_a_captured_constant_keeps_its_gradient_and_can_be_fed(g, ex):
    chosen, x = g.placeholder("chosen", ta.boolean, []), g.constant(2.0)

    def cube_times(start):
        return ta.scan(lambda c, _: (c * x, None), start, g.constant([0, 0, 0]))[0]

    ys = [
        x + ta.cond(chosen, lambda: x * x, lambda: x),
        cube_times(g.constant(1.0)),
        ta.while_loop(
            lambda i, _: i < 2, lambda i, c: (i + 1, ta.cond(chosen, lambda: cube_times(c), lambda: c)), [0, x]
        )[1],
    ]
    assert ex.run([ta.gradients(y, x) for y in ys], {chosen: True}) == [1 + 2 * 2, 3 * 2**2, 7 * 2**6]
    assert ex.run(ys, {chosen: True, x: 3.0}) == [3 + 3**2, 3**3, 3**7]


def test_a_constant_predicate_drops_no_effect_that_the_other_side_needs(g, ex):
    count, x, no = g.variable("count", 0), g.constant(1.0), g.constant(False)
    counted = ta.after(count.assign_add(1), x)
    for y in [ta.cond(no, lambda: counted, lambda: x), ta.where(no, counted, x)]:
        ex.run(y)
    assert ex.run(count) == 2


def test_a_constant_bound_of_a_sparse_gradient_can_be_fed(g, ex):
    table, bound = g.variable("table", np.float32([[1], [2], [3]])), g.constant(5.0)
    gradient = ta.gradients(ta.sum(ta.embedding_lookup(table, [1])), table)
    assert ta.is_sparse(ta.minimum(gradient, 5.0))
    assert_array_equal(ex.run(ta.minimum(gradient, bound), {bound: -1.0}), [[-1], [-1], [-1]])
    with pytest.raises(ta.InvalidArgument, match=r"can't be fed.*to_dense"):
        ex.run(ta.sum(gradient), {gradient: np.ones((3, 1), np.float32)})


@on_each_device
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.bool_])
def test_reductions_of_small_integers_widen(rng, g, device, dtype):
    largest = 1 if dtype is np.bool_ else np.iinfo(dtype).max
    numbers = rng.integers(largest // 2, largest + 1, (300, 2)).astype(dtype)
    x = g.placeholder("x", dtype, [None, 2])
    total, product, mean = evaluate([ta.sum(x, 0), ta.prod(x, 1), ta.mean(x)], {x: numbers}, device=device)
    assert (total.dtype, product.dtype, mean.dtype) == (np.int64, np.int64, np.float64)
    assert_array_equal(total, numbers.sum(0))
    assert_array_equal(product, numbers.prod(1))
    assert_allclose(mean, numbers.mean(), rtol=1e-14)


@on_each_device
def test_a_product_of_matrices_of_bytes_widens(rng, g, device):
    numbers, x = rng.integers(256, size=(5, 300)), g.placeholder("x", ta.uint8, [5, 300])
    assert_array_equal(evaluate(x @ x.T, {x: np.uint8(numbers)}, device=device), numbers @ numbers.T)


def test_a_product_of_files_of_bytes_widens(rng, programs):
    numbers = rng.integers(256, size=(9, 9))
    np.save(programs.directory / "a.npy", np.uint8(numbers))
    programs.run("-m", "tensact", "matmul", "a.npy", "a.npy", "-o", "c.npy", "--block", 4)
    assert_array_equal(np.load(programs.directory / "c.npy"), numbers @ numbers)


@on_each_device
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_norms_of_equal_numbers_are_zero_however_large(rng, g, device, dtype):
    levels = dtype([100.1, -12345.678, 7654321.5, 1e20, np.finfo(dtype).max])
    rows, images = g.placeholder("rows", dtype, [5, 49]), g.placeholder("images", dtype, [None, 7, 3, 5])
    feeds = {rows: np.tile(levels[:, None], 49), images: np.tile(levels, (11, 7, 3, 1))}
    norms = [ta.layer_norm(rows, "layer"), ta.batch_norm(images, "batch")]
    weights = [rng.normal(size=feed.shape).astype(dtype) for feed in feeds.values()]
    loss = sum(ta.sum(norm * weight) for norm, weight in zip(norms, weights, strict=True))
    outputs, slopes = evaluate([norms, ta.gradients(loss, [rows, images])], feeds, device=device)
    for output, slope, weight, axes in zip(outputs, slopes, weights, [-1, (0, 1, 2)], strict=True):
        assert_array_equal(output, 0)
        assert_allclose(slope, (weight - weight.mean(axes, keepdims=True)) / np.sqrt(1e-5), atol=1e-3)


def test_layer_norm_keeps_small_differences_between_large_numbers(rng, g):
    x, numbers = g.placeholder("x", ta.float32, [4, 49]), np.float32(4e6 + rng.normal(size=(4, 49)))
    exact = np.float64(numbers)
    expected = (exact - exact.mean(1, keepdims=True)) / np.sqrt(exact.var(1, keepdims=True) + 1e-5)
    assert_allclose(evaluate(ta.layer_norm(x, "norm"), {x: numbers}), expected, atol=1e-5)


def test_batch_norm_learns_a_constant_channel_exactly(g, ex):
    y = ta.batch_norm(g.constant(np.tile(np.float32([100.1, 12345.678, -7654321.5]), (7, 1))), "norm")
    for _ in range(200):
        ex.run(y)
    assert_array_equal(ex.run(y, {ta.training_flag(g): False}), 0)


def convolve_by_definition(images, kernel, upstream, padding, groups):
    """The output and both gradients, one tap at a time, with zeros in the padding."""
    padded = np.pad(images, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    output, by_padded, by_kernel = np.zeros(upstream.shape), np.zeros(padded.shape), np.zeros(kernel.shape)
    (_, height, width, _), ins, outs = upstream.shape, kernel.shape[2], kernel.shape[3] // groups
    with np.errstate(invalid="ignore"):
        for i, j, group in np.ndindex(3, 3, groups):
            read = np.s_[:, i : i + height, j : j + width, group * ins : (group + 1) * ins]
            own = slice(group * outs, (group + 1) * outs)
            pixels, weights, slopes = padded[read][..., None], kernel[i, j, :, own], upstream[..., None, own]
            output[..., own] += (pixels * weights).sum(-2)
            by_padded[read] += (slopes * weights).sum(-1)
            by_kernel[i, j, :, own] = (pixels * slopes).sum((0, 1, 2))
    return output, by_padded[:, padding : padding + images.shape[1], padding : padding + images.shape[2]], by_kernel


@on_each_device
@pytest.mark.parametrize("padding", [0, 1, 3])
@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (16, 1), (21, 1), (4, 4)])
def test_every_way_to_convolve_treats_infinities_and_nans_alike(rng, g, device, channels, groups, padding):
    shapes = [
        (2, 6, 7, channels),
        (3, 3, channels // groups, channels),
        (2, 4 + 2 * padding, 5 + 2 * padding, channels),
    ]
    operands = [g.placeholder(str(i), ta.float32, shape) for i, shape in enumerate(shapes)]
    y = ta.conv2d(*operands[:2], padding=padding, groups=groups)
    fetches = [y, *ta.gradients(ta.sum(y * operands[2]), operands[:2])]
    with ta.Executor(g, threads=2, device=device) as ex:
        for which in range(3):
            for number, position in [(np.inf, 0), (np.inf, None), (-np.inf, -1), (np.nan, None)]:
                arrays = [np.float32(rng.uniform(0.1, 1, shape)) for shape in shapes]
                arrays[which].flat[rng.integers(arrays[which].size) if position is None else position] = number
                found = ex.run(fetches, dict(zip(operands, arrays, strict=True)))
                for ours, expected in zip(found, convolve_by_definition(*arrays, padding, groups), strict=True):
                    assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)


def test_an_image_is_convolved_to_the_same_bits_beside_an_infinite_or_huge_one(rng, g, ex):
    x, images = g.placeholder("x", ta.float32, [None, 6, 6, 16]), np.float32(rng.normal(size=(3, 6, 6, 16)))
    y = ta.conv2d(x, np.full((3, 3, 16, 16), 1e-3, np.float32))
    images[1, 2, 2, 0], images[2] = np.inf, 3e38
    together = ex.run(y, {x: images})
    assert_array_equal(together[:1], ex.run(y, {x: images[:1]}))
    assert_allclose(together[2], 3e38 * 1e-3 * 9 * 16, rtol=1e-5)


def nested_dropout(x):
    """All is dropped in training, from inside a branch inside two loops."""

    def step(carry, row):
        return carry, ta.cond(ta.sum(row) < 1e9, lambda: ta.dropout(row, 1), lambda: row)

    return ta.while_loop(lambda i, _: i < 1, lambda i, rows: (i + 1, ta.scan(step, [], rows)[1]), [0, x])[1]


@on_each_device
def test_the_training_flag_is_the_executors_unless_it_is_fed(g, device):
    x, rows = g.placeholder("x", ta.float32, [None, 1]), np.float32([[1], [3]])
    flag = ta.training_flag(g)
    ys = [ta.dropout(x, 1), nested_dropout(x), ta.batch_norm(x, "norm", epsilon=0), ta.dropout(x, 1, True)]
    on, off = [0 * rows, 0 * rows, rows - 2, 0 * rows], [rows, rows, rows, 0 * rows]
    assert_array_equal(evaluate(ys, {x: rows}, device=device), on)
    assert_array_equal(evaluate(ys, {x: rows}, device=device, passes=False), on)
    assert_array_equal(evaluate(ys, {x: rows}, device=device, training=False), off)
    assert_array_equal(evaluate(ys, {x: rows, flag: False}, device=device), off)
    assert_array_equal(evaluate(ys, {x: rows, flag: True}, device=device, training=False), on)


def test_the_training_flag_costs_a_step_nothing():
    def plan(training):
        g = ta.Graph()
        x = g.placeholder("x", ta.float32, [None, 4])
        hidden = ta.dropout(ta.batch_norm(ta.dense(x, 3, "in"), training, "norm"), 0.5, training)
        step = ta.SGD(0.1).minimize(ta.mean(ta.square(hidden)))
        with ta.Executor(g) as ex:
            labels = re.findall(r'label="(\w+)', ex.plan_to_dot([step], [x]))
        return sorted(label for label in labels if label != "constant")

    assert "update" in plan(True)
    assert plan(None) == plan(True)


def test_training_drops_but_its_metrics_scores_and_exports_do_not(g, tmp_path):
    x, rows = g.placeholder("x", ta.float32, [None, 1]), np.float32([[1], [3]])
    outputs = {"kept": ta.dropout(x, 1) + nested_dropout(x), "normal": ta.batch_norm(x, "norm", momentum=1, epsilon=0)}
    loss = ta.mean(outputs["kept"]) + 0 * ta.mean(outputs["normal"])
    metrics = {name: ta.mean(value) for name, value in outputs.items()}
    result = ta.train(
        ta.SGD(0.1).minimize(loss), loss, {x: rows}, test={x: rows + 10}, metrics=metrics, outputs=outputs,
        steps=2, run_dir=tmp_path / "run", checkpoint_every=1, keep_best="min:test_kept", progress=False,
    )  # fmt: skip
    expected = {"test_kept": 24, "test_normal": 10 / np.sqrt(2)}
    assert result.loss == 0
    for checkpoint in ta.list_checkpoints(tmp_path / "run"):
        scores = json.loads((checkpoint / "manifest.json").read_text())["training"]["metrics"]
        assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)

    ta.export_run(tmp_path / "run", tmp_path / "of-run")
    with ta.Executor(g) as ex:
        ex.restore(result.checkpoint)
        ta.export_model(ex, tmp_path / "of-executor", outputs)
    for model in (tmp_path / "of-run", tmp_path / "of-executor"):
        predicted = ta.Predictor(model).run(np.float32([[4]]))
        assert (predicted["kept"].item(), predicted["normal"].item()) == pytest.approx((8, np.sqrt(2)))
        assert "random_uniform" not in (model / "model.json").read_text()


def test_a_jobs_training_is_its_graphs_flag(capfd):
    def build(t):
        (x,) = t.input(ta.ArrayDataset([np.ones(4, np.float32)], [np.ones(4, np.float32)]))
        kept, w = ta.mean(ta.dropout(x, 1)), t.graph.variable("w", 0.0)
        t.metric("kept", kept)
        t.minimize(kept - w * t.training().astype(ta.float32), ta.SGD(1))
        t.after_training(lambda ex: seen.extend(ex.run([w, ta.training_flag(t.graph)])))

    seen = []
    assert ta.Job("flag").main(build, ["--steps", "3", "--json"]) == 0
    assert (json.loads(capfd.readouterr().out)["test_kept"], seen) == (1, [3, False])


COMBINATIONS = [
    operator.sub,
    operator.eq,
    ta.maximum,
    lambda a, b: ta.where(a > 0, b, 0),
    lambda a, b: ta.clip(a, b, 9),
]


@pytest.mark.parametrize(
    ("longer", "shorter"),
    [
        ([None, 1], [None]),
        ([None, 1, 1], [None]),
        ([None, 1, 1], [None, 1]),
        ([None, 5, 1], [None]),
        ([None, 5, 1], [None, 5]),
        ([None, 1, 5], [None, 5]),
        ([None, None, 1], [None, None]),
    ],
)
def test_pairing_each_example_with_every_other_is_refused(g, longer, shorter):
    a, b = g.placeholder("a", ta.float32, longer), g.placeholder("b", ta.float32, shorter)
    for combine in COMBINATIONS:
        for operands in [(a, b), (b, a)]:
            with pytest.raises(ta.InvalidArgument, match=r"pair each example with every other.*squeeze"):
                combine(*operands)
    with pytest.raises(ta.InvalidArgument, match=this_line(1)):
        a * b


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ([None, 1], [1, None], (None, None)),
        ([None, 1], [3], (None, 3)),
        ([None, 1], [None, 3], (None, 3)),
        ([None, None], [None], (None, None)),
        ([None, None, 8], [None, 8], (None, None, 8)),
        ([None, 1, 1, None], [None, None], (None, 1, None, None)),
    ],
)
def test_other_broadcasts_are_numpys(g, a, b, result):
    assert (g.placeholder("a", ta.float32, a) * g.placeholder("b", ta.float32, b)).shape == result


def test_a_model_of_version_1_still_wraps_its_sums_and_pairs_its_examples():
    x, pixels = np.float32([1, 5]), np.uint8([200, 100])
    outputs = ta.Predictor(FIXTURES / "values-model-v1").run({"x": x, "pixels": pixels})
    assert_array_equal(outputs["pairs"], x[:, None] - x)
    assert_array_equal(outputs["scaled"], 3 * x)
    assert (outputs["sum"], outputs["square"]) == (300 % 256, 50_000 % 256)
    assert outputs["sum"].dtype == outputs["square"].dtype == np.uint8


def train_with_noise(run_dir, steps):
    features = np.float32(np.sin(np.arange(48)).reshape(16, 3))
    g = ta.Graph(seed=5)
    x, y = g.placeholder("x", ta.float32, [None, 3]), g.placeholder("y", ta.float32, [None, 1])
    hidden = ta.dropout(ta.batch_norm(ta.dense(ta.dropout(x, 0.25), 4, "in"), True, "norm"), 0.5)
    loss = ta.mean(ta.square(ta.dense(hidden, 1, "out") - y))
    data = {x: features, y: features[:, :1]}
    result = ta.train(
        ta.SGD(0.1).minimize(loss), loss, data, batch_size=8, steps=steps, run_dir=run_dir, progress=False
    )
    with ta.Executor(g) as ex:
        ex.restore(result.checkpoint)
        return np.concatenate([weights.ravel() for weights in ex.run(g.variables())])


def test_a_run_of_version_1_resumes_with_the_same_dropout(tmp_path):
    """That release trained the fixture for 3 steps, and had the weights beside it after 3 more."""
    shutil.copytree(FIXTURES / "dropout-run-v1", tmp_path / "run")
    assert_allclose(train_with_noise(tmp_path / "run", 6), np.loadtxt(FIXTURES / "dropout-weights.txt"), atol=1e-5)
