"""The docs, the help and the schemas say what the product does."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import lightdet
from lightdet.cli.main import cli
from lightdet.spec.documents import read_yaml
from lightdet_edge.cli import cli as edge_cli
from support.commands import PROGRAM, answer, run
from support.releases import fleet
from support.servers import ROOT

GENERATOR = runpy.run_path(str(ROOT / "docs/make_reference.py"))
PROGRAMS = {"lightdet-platform": cli, "lightdet-edge": edge_cli}
COMMANDS = {path: each for name, group in PROGRAMS.items() for path, each in GENERATOR["commands"](group, name)}
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_reference_and_the_schemas_are_up_to_date():
    assert [path.name for path, text in GENERATOR["generated"]().items() if path.read_text() != text] == []


def test_every_command_has_an_example():
    assert [path for path, command in COMMANDS.items() if path not in command.help.partition("\b")[2]] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_and_links_of_a_page_exist(page):
    for line in "\n".join(blocks(page, "sh")).splitlines():
        if line.startswith(tuple(PROGRAMS)):
            path = next(path for path in COMMANDS if f"{line} ".startswith(f"{path} "))
            COMMANDS[path].make_context(path, shlex.split(line.removeprefix(path).partition(" > ")[0], comments=True))
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())):
        assert (linked := page.parent / target if target else page).exists(), target
        if anchor:
            assert anchor in [
                h.lower().replace(" ", "-") for h in re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            ]


@pytest.mark.parametrize(("kind", "folder"), [("job", "jobs"), ("fleet", "registry")])
def test_the_schemas_take_the_shipped_files_and_refuse_a_slip(kind, folder):
    validator = jsonschema.Draft202012Validator(answer("schema", kind))
    for file in ROOT.glob(f"{folder}/*.yaml"):
        validator.validate(read_yaml(file))
    assert validator.is_valid({"size": "320x192", "train.lr": 1} if kind == "job" else {"targets": "onnx-cpu"})
    for slip in ({"preset": "yolo"}, {"train": {"lr": -1}}, {"targets": ["onnx"]}, {"policy": {"min_AP": 1}}):
        assert not validator.is_valid(slip)


def test_bash_completes_commands_presets_and_fleets():
    def offered(line):
        words = f"COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}"
        script = f"{run('completion', 'bash').stdout}\n{words}; _lightdet_platform_completion {PROGRAM}\n"
        script += 'echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    fleet(name="gates")
    assert offered("lightdet-platform tu") == ["tune"]
    assert offered("lightdet-platform submit --preset lightdet-") == ["lightdet-n", "lightdet-s", "lightdet-m"]
    assert offered("lightdet-platform fleet status g") == ["gates"]


def test_light_commands_import_no_torch(trained, shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTDET_STORE", str(shutil.copytree(trained.home / "store", tmp_path / "store")))
    fleet(name="light")
    photo, model = next(shapes.glob("images/val/*")), lightdet.export_model("shapes", tmp_path / "model.onnx")
    lines = [
        ["jobs", "list"],
        ["models", "list"],
        ["fleet", "status", "light"],
        ["predict", "shapes", photo],
        ["predict", model, photo],
    ]
    code = "import json, sys; from lightdet.cli.main import cli; sys.modules['torch'] = None\n"
    code += "for line in json.loads(sys.argv[1]): cli(line, standalone_mode=False)"
    assert (
        subprocess.check_output([sys.executable, "-c", code, json.dumps(lines, default=str)], text=True).count(
            photo.name
        )
        == 2
    )


@pytest.mark.slow
def test_the_quick_start_and_every_python_example_run(shapes, tmp_path):
    def execute(*command):
        path = {"PATH": f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}"}
        result = subprocess.run(command, cwd=tmp_path, env=os.environ | path, capture_output=True, text=True)
        assert result.returncode == 0, (command, result.stderr)

    def quick(text):
        """Only the length and the size differ from the docs."""
        return text.replace("--time 10m", "--epochs 4 --size 96").replace('time="10m"', "epochs=1, size=96")

    shutil.copytree(shapes, tmp_path / "my-dataset")
    shutil.copy(next(shutil.copytree(shapes / "images/val", tmp_path / "photos").iterdir()), tmp_path / "photo.jpg")
    execute("bash", "-ec", "export BROWSER=true\n" + quick(blocks(ROOT / "README.md", "sh")[1]))
    execute("lightdet-platform", "models", "export", "parts", "parts.onnx")
    examples = [example for page in PAGES for example in blocks(page, "python")]
    assert len(examples) >= 4
    for example in examples:
        execute(sys.executable, "-c", quick(example))
