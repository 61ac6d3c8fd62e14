"""What a run remembers, saves and exports, and the runs that the first release has stored."""

import json
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensact as ta

STORED = Path(__file__).parent / "fixtures/runs-v1"


def fit(run_dir, rate=1.0, *, data=None, **options):
    """The gradient is 1, so each step takes the rate off the one weight. The metric is its distance from -2."""
    g = ta.Graph()
    x, w = g.placeholder("x", ta.float32, [None]), g.variable("w", np.float32(0))
    loss, ones = ta.mean(x * w), np.ones(16, np.float32)
    return ta.train(
        ta.SGD(rate).minimize(loss), loss, data or ta.ArrayDataset([ones], [ones]), [x], metrics={"gap": abs(w + 2)},
        outputs={"y": x * w}, run_dir=run_dir, progress=False, **options,
    )  # fmt: skip


def exported_weight(run_dir, **options):
    ta.export_run(run_dir, run_dir / "model", **options)
    return ta.Predictor(run_dir / "model").run(np.ones(1, np.float32))["y"].item()


def test_a_resume_keeps_the_keywords_that_it_leaves_out(tmp_path, capfd):
    fit(tmp_path, steps=2, batch_size=3, keep_last=1, checkpoint_every=1)
    assert fit(tmp_path, steps=5).examples == 15
    assert len(ta.list_checkpoints(tmp_path)) == 1
    assert fit(tmp_path).steps == 5
    assert "trained nothing" in capfd.readouterr().err


def test_a_finished_run_refuses_another_rate_but_takes_it_with_more_steps(tmp_path, capfd):
    fit(tmp_path, epochs=1, batch_size=8)
    with pytest.raises(ta.InvalidArgument, match=r"finished at step 2.*rate"):
        fit(tmp_path, 0.5, epochs=1)
    with pytest.raises(ta.InvalidArgument, match="mode is async"):
        fit(tmp_path, mode="async")
    fit(tmp_path, 0.5, epochs=2)
    assert "from here on, the optimizer, its rate" in capfd.readouterr().err
    assert exported_weight(tmp_path) == -3


def test_export_takes_the_best_checkpoint_unless_the_last_is_asked_for(tmp_path):
    fit(tmp_path, steps=1, keep_best="min:test_gap", keep_last=1)
    for steps in (2, 3, 7):
        fit(tmp_path, steps=steps)
    with pytest.warns(UserWarning, match="step-000000002 is the run's best checkpoint, by min:test_gap"):
        assert exported_weight(tmp_path) == -2
    assert exported_weight(tmp_path, last=True) == -7


def test_an_exception_in_the_dataset_comes_after_a_checkpoint(tmp_path):
    class Failing(ta.ArrayDataset):
        batches = 0

        def draw(self, rows, seed):
            self.batches += 1
            if self.batches > 4:
                raise OSError("the disk is gone")
            return super().draw(rows, seed)

    ones = np.ones(16, np.float32)
    with pytest.raises(ta.Error, match="the disk is gone"):
        fit(tmp_path, steps=9, data=Failing([ones], [ones]))
    assert exported_weight(tmp_path) == -4


def steps_in(run_dir):
    return [int(path.name.removeprefix("step-")) for path in ta.list_checkpoints(run_dir)]


def test_a_checkpoint_in_the_root_does_not_hide_the_run(g, ex, tmp_path):
    g.variable("w", np.float32(9))
    ex.save(tmp_path)
    fit(tmp_path, steps=3)
    with pytest.warns(UserWarning, match="this is the run's step-000000003"):
        assert exported_weight(tmp_path) == -3


@pytest.mark.parametrize("check_numerics", [False, True])
def test_a_bad_batch_comes_after_a_checkpoint(g, tmp_path, check_numerics):
    labels = np.zeros(8, np.int64)
    labels[ta.shuffled_rows(8, 0, 0, 5, 1)] = 7
    x, y = g.placeholder("x", ta.float32, [None, 1]), g.placeholder("y", ta.int64, [None])
    loss = ta.mean(ta.softmax_cross_entropy(ta.dense(x, 2, "dense"), y))
    data, step = {x: np.ones((8, 1), np.float32), y: labels}, ta.SGD(0.1).minimize(loss)
    with pytest.raises(ta.Error, match="softmax_cross_entropy"):
        ta.train(step, loss, data, batch_size=1, run_dir=tmp_path, check_numerics=check_numerics)
    assert steps_in(tmp_path) == [5]


def test_without_a_run_dir_a_failure_keeps_its_checkpoint_and_names_it(programs):
    source = f"import runpy; runpy.run_path({__file__!r})['fit'](None, steps=2, on_step=lambda s: 1 / (2 - s.number))"
    source = f"import tempfile; tempfile.tempdir = {str(programs.directory)!r}; {source}"
    last_line = programs.run("-c", source, status=1).stderr.splitlines()[-1]
    assert exported_weight(Path(re.search(r"run_dir='(.*)' resumes", last_line)[1])) == -2


def test_sys_exit_in_on_step_exits_after_a_checkpoint(tmp_path):
    with pytest.raises(SystemExit, match="3"):
        fit(tmp_path, steps=1, on_step=lambda _: sys.exit(3))
    assert steps_in(tmp_path) == [1]


def test_the_last_checkpoint_before_a_blow_up_stays_and_is_named(tmp_path):
    def descend(rate, steps):
        """Each step multiplies the weight by 1 - 2 * rate."""
        g = ta.Graph()
        x, w = g.placeholder("x", ta.float32, [None]), g.variable("w", np.float32(1))
        loss = ta.mean(ta.square(x * w))
        ta.train(ta.SGD(rate).minimize(loss), loss, {x: np.ones(2, np.float32)}, steps=steps, run_dir=tmp_path)

    descend(0.01, 20)
    for steps in range(21, 26):
        descend(500, steps)
    assert steps_in(tmp_path) == [20, 23, 24, 25]
    with pytest.raises(ta.Error, match=r"diverged.*to go back to step-000000020"):
        descend(500, 99)


def test_a_relative_run_dir_does_not_follow_the_working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    result = fit("run", steps=3, trace="run/trace", on_step=lambda _: os.chdir(tmp_path / "elsewhere"))
    assert result.checkpoint == tmp_path / "run/checkpoints/step-000000003"
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_job_stops_once_another_has_its_lock(tmp_path):
    def give_way(step):
        if step.number == 1:
            (tmp_path / "other").replace(tmp_path / "job.lock")

    with (tmp_path / "other").open("w") as lock:
        os.lockf(lock.fileno(), os.F_LOCK, 0)
        with pytest.raises(ta.Error, match="another job has taken it"):
            fit(tmp_path, steps=3, on_step=give_way)
    assert steps_in(tmp_path) == []


def test_keep_best_none_drops_what_the_run_remembers(tmp_path):
    fit(tmp_path, steps=2, keep_best="min:test_gap", keep_last=1)
    fit(tmp_path, steps=3)
    assert steps_in(tmp_path) == [2, 3]
    fit(tmp_path, steps=4, keep_best="none")
    fit(tmp_path, steps=5)
    assert steps_in(tmp_path) == [5]
    assert exported_weight(tmp_path) == -5


@pytest.mark.parametrize("file", ["manifest.json", "shards-*"])
def test_no_other_checkpoint_is_called_the_best_when_that_is_damaged(tmp_path, file):
    for steps in (2, 3):
        fit(tmp_path, steps=steps, keep_best="min:test_gap")
    next(ta.list_checkpoints(tmp_path)[0].glob(file)).write_bytes(b"")
    with pytest.warns(UserWarning, match="skipped|the best of the undamaged") as notes:
        assert exported_weight(tmp_path) == -3
    assert len(notes) == 2


def test_a_run_without_settings_says_so_and_keeps_what_may_have_been_its_best(tmp_path, capfd):
    for steps in (2, 3, 4):
        fit(tmp_path, steps=steps, keep_best="min:test_gap")
    record = json.loads((tmp_path / "run.json").read_bytes())
    del record["settings"], record["keep_best"]
    (tmp_path / "run.json").write_text(json.dumps(record, indent=2), encoding="utf-8")
    for steps in (5, 6):
        fit(tmp_path, steps=steps, keep_last=1)
    assert capfd.readouterr().err.count("recorded no settings") == 1
    assert steps_in(tmp_path) == [2, 4, 6]
    fit(tmp_path, steps=7, keep_best="none")
    assert steps_in(tmp_path) == [7]


def test_the_order_of_the_dict_of_arrays_does_not_matter(g, tmp_path):
    x, y = g.placeholder("x", ta.float32, [None]), g.placeholder("y", ta.float32, [None])
    loss = ta.mean(x * g.variable("w", np.float32(0)) - y)
    step, ones, twos = ta.SGD(1).minimize(loss), np.ones(4, np.float32), np.full(4, 2, np.float32)
    ta.train(step, loss, {x: ones, y: twos}, steps=1, run_dir=tmp_path / "a")
    assert ta.train(step, loss, {y: twos, x: ones}, steps=2, run_dir=tmp_path / "a").steps == 2
    with pytest.raises(ta.InvalidArgument, match="another data set"):
        ta.train(step, loss, {x: twos, y: ones}, steps=3, run_dir=tmp_path / "a")
    # This one records the arrays in the order of the dict.
    ta.train(step, loss, ta.ArrayDataset([twos, ones]), [y, x], steps=1, run_dir=tmp_path / "b")
    assert ta.train(step, loss, {y: twos, x: ones}, steps=2, run_dir=tmp_path / "b").steps == 2


def test_the_fingerprint_changes_with_any_byte(monkeypatch, rng):
    monkeypatch.setattr("tensact._datasets._SAMPLED_BYTES", 16)
    arrays = [rng.integers(0, 255, (9, 5), np.uint8) for _ in range(4)]
    data = ta.ArrayDataset(arrays[:2], arrays[2:])
    seen = {data.fingerprint()}
    for array in arrays:
        for place in np.ndindex(array.shape):
            array[place] += 1
            seen.add(data.fingerprint())
    assert len(seen) == 1 + 4 * 9 * 5


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_weights_that_are_not_finite_do_not_replace_a_model(g, ex, tmp_path, value):
    x, w = g.placeholder("x", ta.float32, [None]), g.variable("w", np.float32(2))
    g.variable("lowest_loss", np.float32(np.inf))  # The model does not need it.
    ta.export_model(ex, tmp_path / "model", {"y": x * w})
    ex.run(w.assign(np.float32(value)))
    with pytest.raises(ta.InvalidArgument, match="'w' has a NaN or an infinity"):
        ta.export_model(ex, tmp_path / "model", {"y": x * w})
    assert ta.Predictor(tmp_path / "model").run(np.ones(1, np.float32))["y"] == 2


def test_a_stored_model_whose_weights_are_not_finite_is_refused():
    with pytest.raises(ta.InvalidArgument, match="'w' has a NaN or an infinity"):
        ta.Predictor(STORED / "diverged")


def test_outputs_replace_only_their_own_kind(g, ex, programs):
    directory = programs.directory
    outputs = {"y": g.placeholder("x", ta.float32, [None]) * g.variable("w", np.float32(2))}
    np.save(directory / "a.npy", np.eye(2, dtype=np.float32))
    np.save(directory / "x.npy", np.ones(2, np.float32))

    def command(*arguments):
        process = programs.start("-m", "tensact", *arguments)
        if "not replaced" in (errors := process.communicate()[1]):
            raise ta.InvalidArgument(errors)
        assert process.returncode == 0, errors

    for name, write in [
        ("model/model.safetensors", lambda: ta.export_model(ex, directory / "model", outputs)),
        ("model/model.json", lambda: ta.export_model(ex, directory / "model", outputs)),
        ("saved/manifest.json", lambda: ex.save(directory / "saved")),
        ("words.vec", lambda: ta.write_word_vectors(directory / "words.vec", ["a"], np.ones((1, 2), np.float32))),
        ("y.csv", lambda: command("predict", "model", "--data", "x.npy", "-o", "y.csv")),
        ("c.npy", lambda: command("matmul", "a.npy", "a.npy", "-o", "c.npy")),
    ]:
        write()
        write()
        (directory / name).write_text("mine", encoding="utf-8")
        with pytest.raises(ta.InvalidArgument, match="not replaced"):
            write()
        assert (directory / name).read_text(encoding="utf-8") == "mine"
        (directory / name).unlink()
        write()
    with pytest.raises(ta.InvalidArgument, match="not replaced"):
        command("predict", "model", "--data", "x.npy", "-o", "words.vec")


@pytest.mark.parametrize("job", ["text", "table", "arrays"])
def test_a_run_and_a_model_of_the_first_release_predict_and_resume_as_they_did(job, programs):
    predict = runpy.run_path(STORED / "jobs.py")["predict"]
    expected = json.loads((STORED / "expected.json").read_text(encoding="utf-8"))[job]
    run, model = programs.directory / "run", programs.directory / "model"
    shutil.copytree(STORED / job, programs.directory, copy_function=shutil.copyfile, dirs_exist_ok=True)
    assert_allclose(predict(job, model), expected["6"], rtol=1e-5)
    ta.export_run(run, model)
    assert_allclose(predict(job, model), expected["6"], rtol=1e-5)
    assert "trained nothing" in programs.run(STORED / "jobs.py", job, run, 6).stderr
    assert "restored step 6" in programs.run(STORED / "jobs.py", job, run, 9).stderr
    ta.export_run(run, model)
    assert_allclose(predict(job, model), expected["9"], rtol=1e-4)
