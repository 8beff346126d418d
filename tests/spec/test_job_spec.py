"""One validated spec behind flags, files and the API."""

import subprocess
import sys

import pytest

import lightdet
from lightdet import InputError
from lightdet.spec.job import seconds
from lightdet.spec.loading import gather_settings, job_spec
from support import datasets as make
from support.commands import answer, run
from support.datasets import put
from support.networks import spec_of


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    file = put(tmp_path / "job.yaml", "name:\xa0a\ndata: pets\npreset: yolov3\nepochs: 3\ntrain:\n  lr: 1e-4\nmodel:\n")
    spec = job_spec(gather_settings(file, {"time": "90s", "train.ema": 0, "size": "320x192"}))
    assert (spec.epochs, spec.time, spec.size) == (None, "90s", (320, 192))
    assert (spec.train.lr, spec.train.ema, spec.model.backbone) == (1e-4, 0, "darknet53")
    assert spec.data.sources == [str(tmp_path / "pets")]


def test_all_errors_come_together_with_suggestions(tmp_path):
    file = put(tmp_path / "job.yaml", "epocs: 3\nlr: 0.1\nsize: 300\npreset: lightdet-x\ntrain: {schedule: cosin}\n")
    message = run("submit", file, "--workers", "0", "--set", "model.ohem.ration=3", status=2).stderr
    for part in (
        "'epochs'",
        "'train.lr'",
        "'cosine'",
        "'ratio'",
        "--size 288",
        "--name",
        "--data",
        "workers:",
        "preset:",
    ):
        assert part in message


@pytest.mark.parametrize(("text", "length"), [("90s", 90), ("10m", 600), ("1h30m", 5400), ("1.5 Hours", 5400)])
def test_durations(text, length):
    assert seconds(spec_of({"time": text}).time) == length


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"time": 10}, "with its unit"),
        ({"time": "1m", "epochs": 2}, "one or the other"),
        ({"name": "../up"}, "letters, digits"),
        ({"size": "330x200"}, "--size 320x192"),
        ({"preset": "yolov3", "size": 300}, "multiples of 32"),
        ({"model.ohem.fraction": 0.6}, r"less than or equal to 0\.5"),
        ({"train.lr": float("nan")}, "finite"),
        ({"train.batch_size": 9, "workers": 2}, "do not divide"),
        ({"model.anchors.sizes": [[8, 8]]}, "needs 3, not 1"),
        ({"preset": "ssd-mobilenetv3", "model.polygons": True}, "boxes only"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_with_its_fix(settings, fix):
    with pytest.raises(InputError, match=fix):
        spec_of(settings)


def test_ssd_takes_any_size():
    assert spec_of({"preset": "ssd-mobilenetv3", "size": "333x201"}).size == (333, 201)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"preset": "poly-yolo-lite"}, "model.polygons=false"),
        ({"model.backbone": "mobilenetv3-smal"}, "Did you mean 'mobilenetv3-small'"),
        ({"model.backbone": "se-darknet53"}, "model.pretrained=false"),
        ({"model.pretrained": "absent.safetensors"}, "does not exist"),
        ({"init": "absent"}, "No model is named 'absent'"),
        ({"augment.transforms": [{"name": "Blurr"}]}, "Did you mean 'Blur'"),
    ],
)
def test_what_needs_the_data_or_the_weights_is_refused_before_a_job_exists(settings, fix, tmp_path):
    with pytest.raises(InputError, match=fix):
        lightdet.submit(data=make.voc(tmp_path), name="pets", settings=settings)
    assert answer("jobs", "list") == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name: a\nname: b\n", r":2: .*duplicate key"),
        ("train:\n\tlr: 1\n", r":2: .*tab"),
        ("- a\n", "key: value"),
        ("", "key: value"),
        ("names: [cat]\n", "Give it with --data"),
        ("a: !!python/object/apply:os.getcwd []\n", "not valid YAML"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "over the limit"),
        ("[" * 5000, "over the limit"),
    ],
    ids=range(8),
)
def test_a_job_file_that_cannot_be_read(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        gather_settings(put(tmp_path / "job.yaml", text), {})


def test_help_imports_nothing_heavy():
    code = "from lightdet.cli.main import cli; cli(['submit', '-h'], standalone_mode=False); "
    code += "import sys; print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "--epochs" in words
    assert not {"numpy", "pydantic", "torch", "ray", "mlflow"} & set(words)
