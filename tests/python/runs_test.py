"""What a run remembers, saves and exports, and the runs that the first release has stored."""

import json
import runpy
import shutil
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
