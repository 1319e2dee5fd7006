"""Nothing trained is lost, and no run is taken for another."""

import fcntl
import json
import shutil
import signal
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import safetensors.numpy

from ms_custom_ops.finetune import output_folder
from ms_custom_ops.finetune.job import Job
from ms_custom_ops.finetune.trainer import Trainer
from ms_custom_ops.llama import LlamaForCausalLM

from ..llama.models import distance
from .chat_model import TALKS, TEMPLATE, byte_tokenizer, figures, write
from .conftest import save_base, saved, two_workers

OUTPUT = Path("fine-tuned")
RUN = "--steps=4 --learning-rate=0.01"


@pytest.fixture
def stopped(fine_tune, monkeypatch):
    """Runs until Ctrl-C comes in the second step."""

    def stopped(options):
        calls = []

        def step(self, rows, step=Trainer.step):
            calls.append(rows)
            if len(calls) == 2:
                signal.raise_signal(signal.SIGINT)
            return step(self, rows)

        with monkeypatch.context() as patch, pytest.raises(SystemExit, match="stopped after step 2"):
            patch.setattr(Trainer, "step", step)
            fine_tune(options)

    return stopped


def contents(folder=OUTPUT):
    return {str(x.relative_to(folder)): x.is_file() and x.read_bytes() for x in sorted(folder.rglob("*"))}


def logged(key, folder=OUTPUT):
    entries = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    return [(entry["step"], entry[key]) for entry in entries if key in entry]


def refused(fine_tune, options, message):
    before = contents()
    with pytest.raises(SystemExit, match=message):
        fine_tune(options)
    assert contents() == before


@pytest.mark.parametrize("options", [RUN, f"{RUN} --lora=2"])
def test_a_stopped_run_resumes_exactly(options, fine_tune, stopped):
    fine_tune(f"{options} --output=whole")
    stopped(options)
    refused(fine_tune, options, "holds an unfinished run: pass --resume")
    shutil.move("base", "moved")
    output = fine_tune(f"{options} --resume --model=moved")
    assert "step 2/4" not in output and distance(saved(), saved("whole")) == 0
    assert logged("loss") == logged("loss", Path("whole"))


def test_an_adapter_with_dropout_resumes_exactly(fine_tune, stopped):
    for folder, dropout in (("adapter", 0.5), ("without", 0.0)):
        model = LlamaForCausalLM.from_pretrained("base")
        model.add_lora(2, dropout=dropout)
        model.save_adapter(folder)
        fine_tune(f"{RUN} --model={folder} --output=whole-{folder}")
    stopped(f"{RUN} --model=adapter")
    refused(fine_tune, f"{RUN} --model=without --resume", "the checksum of the base model was")
    fine_tune(f"{RUN} --model=adapter --resume")
    assert distance(saved(), saved("whole-adapter")) == 0 < distance(saved(), saved("whole-without"))


def test_the_log_goes_on_after_a_crash_with_no_step_twice(fine_tune, monkeypatch):
    def step(self, rows, step=Trainer.step):
        if self.done == 3:
            raise OSError("a crash")
        return step(self, rows)

    options = f"{RUN} --validation=data.jsonl --save-every=2"
    output = fine_tune(f"{options} --output=whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="a crash"):
        patch.setattr(Trainer, "step", step)
        fine_tune(options)
    with (OUTPUT / "log.jsonl").open("a") as log:
        log.write('{"step": 4, "lo')
    for again in ("--resume", ""):
        fine_tune(f"{options} {again}")
        for key, name, steps in (
            ("loss", ": loss", [1, 2, 3, 4]),
            ("grad_norm", "norm", [1, 2, 3, 4]),
            ("validation_loss", "validation loss", [0, 2, 4]),
        ):
            printed = [pytest.approx(x, abs=1e-3) for x in figures(name, output)]
            assert logged(key) == list(zip(steps, printed, strict=True))
    assert [rate for _, rate in logged("learning_rate")] == pytest.approx([0.01, 0.01, 0.0075, 0.0025])
    assert all(speed > 0 for _, speed in logged("tokens_per_second"))
    fine_tune("--steps=1 --overwrite")
    assert len(logged("step")) == 1


def test_a_log_that_no_run_wrote_is_kept(fine_tune):
    OUTPUT.mkdir()
    (OUTPUT / "settings.json").write_text("mine")
    refused(fine_tune, RUN, "holds a settings.json of no run")


def test_two_workers_stop_and_resume_to_the_weights_of_one(fine_tune):
    flags = f"{RUN} --lora=2 --accumulate=2 --validation=data.jsonl"
    write(*TALKS * 2)  # five rows: in some passes a worker has none
    fine_tune(f"{flags} --batch=2 --output=one")
    runs = (f"data.jsonl --model=base --length=32 {flags} {more}" for more in ("--interrupt", "--resume"))
    first, second = two_workers(Path(__file__).parents[1] / "ascend/samples_worker.py", *runs)
    assert "resuming after step 2" in first and "loss" not in second
    assert distance(saved(), saved("one")) < 1e-4 < distance(saved(), saved("base"))
    for key in ("loss", "grad_norm", "validation_loss"):
        found, expected = dict(logged(key)), dict(logged(key, Path("one")))
        assert {step: found[step] for step in expected} == pytest.approx(expected, rel=1e-4)


def test_another_run_does_not_resume(fine_tune, stopped):
    stopped(f"{RUN} --lora=2")
    resume = f"{RUN} --lora=2 --resume"
    refused(fine_tune, f"{resume} --batch=2", "--batch was 1, and is now 2")
    refused(fine_tune, f"{resume} --lora-alpha=1", "--lora-alpha was 4")
    refused(fine_tune, f"{resume} --lora-targets=q_proj", "--lora-targets was None")
    refused(fine_tune, f"{resume} --steps=1", "2 steps are done")
    for changes in ({"seed": 1}, {"rope_theta": 500.0}):
        save_base("other", **changes)
        refused(fine_tune, f"{resume} --model=other", "the checksum of the base model was")
    byte_tokenizer(TEMPLATE.replace(":", "=")).save_pretrained("base")
    refused(fine_tune, resume, "the checksum of the rows was")
    byte_tokenizer().save_pretrained("base")
    write(*TALKS[:3], [TALKS[3][0], {**TALKS[3][1], "weight": 0}])
    refused(fine_tune, resume, "the checksum of the rows was")


def test_a_run_that_has_ended_can_only_be_saved_again_or_lengthened(fine_tune):
    fine_tune(RUN)
    first = saved()
    refused(fine_tune, "--steps=4", r"holds another run \(--learning-rate was 0.01, and is now 0.0001\)")
    refused(fine_tune, "--steps=4 --resume", "has ended: --learning-rate was 0.01")
    refused(fine_tune, "--steps=6 --resume --clip=2", "has ended")
    assert "step 1/" not in fine_tune(RUN) and distance(saved(), first) == 0
    assert "step 5/6" in fine_tune(f"{RUN} --steps=6 --resume") and distance(saved(), first) > 0
    assert "step 1/4" in fine_tune(f"{RUN} --overwrite") and distance(saved(), first) == 0


@pytest.mark.parametrize("again", ["", "--resume", "--overwrite"])
def test_a_failed_save_loses_nothing(again, fine_tune, monkeypatch):
    def full(*_, **__):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="No space"):
        patch.setattr(LlamaForCausalLM, "save_pretrained", full)
        fine_tune(RUN)
    trained = safetensors.numpy.load_file(OUTPUT / "training.state")
    assert "step 1/" not in fine_tune(f"{RUN} {again}")
    assert all((x == trained[name]).all() for name, x in saved().items())


@pytest.mark.parametrize("before", ["nothing", "a stop", "the end"])
def test_a_model_that_the_run_did_not_save_is_kept(before, fine_tune, stopped):
    resume = "" if before == "nothing" else "--resume"
    if resume:
        (stopped if before == "a stop" else fine_tune)(RUN)
    save_base(OUTPUT, seed=5)
    refused(fine_tune, f"{RUN} {resume}", "holds a model: choose another --output, or pass --overwrite")
    fine_tune(f"{RUN} {resume} --overwrite")
    assert distance(saved(), saved("base")) < 0.2


def test_a_model_that_arrives_during_the_run_is_kept(fine_tune, monkeypatch):
    monkeypatch.setattr(Job, "_validate", lambda *_: save_base(OUTPUT))
    with pytest.raises(SystemExit, match="another model was put into fine-tuned"):
        fine_tune(RUN)
    assert distance(saved(), saved("base")) == 0


def test_two_runs_do_not_share_a_folder(fine_tune):
    OUTPUT.mkdir()
    with (OUTPUT / "training.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        refused(fine_tune, RUN, "another run is training")


def test_a_template_that_prints_the_date_resumes_on_the_next_day(fine_tune, stopped, monkeypatch):
    class Tomorrow(datetime):
        @classmethod
        def now(cls):
            return datetime.now() + timedelta(1)

    byte_tokenizer("{{ strftime_now('%d') }}" + TEMPLATE).save_pretrained("base")
    fine_tune(f"{RUN} --output=whole")
    stopped(RUN)
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", Tomorrow)
    monkeypatch.setattr(output_folder, "datetime", Tomorrow)
    fine_tune(f"{RUN} --resume")
    fine_tune(f"{RUN} --output=tomorrow")
    assert distance(saved(), saved("whole")) == 0 < distance(saved("tomorrow"), saved("whole"))


def test_a_template_that_prints_the_date_resumes_in_another_time_zone(fine_tune, stopped, monkeypatch):
    byte_tokenizer("{{ strftime_now('%d') }}" + TEMPLATE).save_pretrained("base")
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "EAST-14")
            time.tzset()
            stopped(RUN)
            patch.setenv("TZ", "WEST+12")  # always another date
            time.tzset()
            assert "resuming after step 2" in fine_tune(f"{RUN} --resume")
    finally:
        time.tzset()


def folders_that_a_kill_leaves(run, monkeypatch):
    """A copy of the output folder as it is before each change to a file, and in the middle of each large write."""
    seen, copying = [], []

    def copy():
        if not copying:
            copying.append(True)
            if (now := contents()) not in seen:
                seen.append(now)
                shutil.copytree(OUTPUT, f"killed-{len(seen)}")
            copying.clear()

    def audit(event, arguments):
        writes = event == "open" and "w" in (arguments[1] or "")
        if writes or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir"):
            copy()

    def save_file(arrays, path, save_file=safetensors.numpy.save_file, **options):
        (temporary := Path(path).with_name(".tmpAbC123")).write_bytes(b"half")  # as safetensors names it
        temporary.unlink()
        save_file(arrays, path, **options)

    sys.addaudithook(audit)
    with monkeypatch.context() as patch:
        patch.setattr(safetensors.numpy, "save_file", save_file)
        try:
            run()
        finally:
            copying.append(True)  # a hook cannot be removed
    return [Path(f"killed-{number}") for number in range(1, len(seen) + 1)]


def test_a_run_that_replaces_another_is_killed_at_each_write(fine_tune, monkeypatch):
    fine_tune("--steps=2 --learning-rate=0.1")
    first, second = saved(), "--steps=2 --save-every=1 --learning-rate=0.01"
    folders = folders_that_a_kill_leaves(lambda: fine_tune(f"{second} --overwrite"), monkeypatch)
    expected, names, outcomes = saved(), contents().keys(), []
    assert distance(expected, first) > 0.1 and len(folders) > 20
    for folder in folders:
        assert min(distance(saved(folder), whole) for whole in (first, expected)) == 0
        try:
            outcomes.append(fine_tune(f"{second} --resume --output={folder}").count("gradient norm"))
        except SystemExit as refusal:  # it was killed before it had begun, and the first run is whole
            assert "has ended" in str(refusal) and not outcomes and distance(saved(folder), first) == 0
            continue
        assert distance(saved(folder), expected) == 0 and contents(folder).keys() == names
        assert logged("loss", folder) == logged("loss")
    assert outcomes == sorted(outcomes, reverse=True) and set(outcomes) == {2, 1, 0}


def test_plain_text_training_keeps_a_model_too(run):
    save_base(OUTPUT)
    for sample in ("train_llama.py", "train_data_parallel.py"):
        with pytest.raises(SystemExit, match="holds a model"):
            run(sample, f"--output={OUTPUT}")
