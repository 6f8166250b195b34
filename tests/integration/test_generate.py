"""The starter, through the Python API and the command line."""

import json
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

from t2f_core import TextToFace, load_generator
from t2f_core.errors import InputError
from t2f_core.gallery import build_png_metadata, write_faces
from t2f_core.labelled_grid import LINE_PX
from t2f_core.locations import STARTER_DIRECTORY
from t2f_core.runtime.device import Runtime
from t2f_flows import cli
from tests.support.paths import ROOT


@pytest.fixture(scope="module")
def model():
    return TextToFace.load()


@pytest.fixture
def t2f(monkeypatch, capsys, tmp_path):
    """Run the command line in this process, and return its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("t2f_core.locations.get_user_cache_directory", lambda: tmp_path / "cache")
    monkeypatch.setattr(cli, "_log_to_stderr", lambda: None)
    monkeypatch.setattr("t2f_core.runtime.device.tune_process", lambda: None)

    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["t2f", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return exit_info.value.code, *capsys.readouterr()

    return run_cli


def test_importing_the_core_loads_no_heavy_library():
    code = "import sys, t2f_core, t2f_flows.cli; print({'torch', 'pandas', 'mlflow', 'prefect'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_starter_fits_its_size_limit():
    assert sum(path.stat().st_size for path in STARTER_DIRECTORY.glob("*.safetensors")) <= 48e6


def test_face_is_independent_of_other_texts_in_request(model):
    batch = model.generate(["留胡子的大叔", "卷发的女孩"], n=3, seed=10)
    assert batch[5].tobytes() == model.generate("卷发的女孩", seed=12)[0].tobytes()
    assert len({face.tobytes() for face in batch}) == 6


def test_traditional_and_full_width_text_gives_same_face_as_normalised_text(model):
    plain, other = model.generate(["头发花白的爷爷,70岁", "頭髮花白的爺爺，７０歲"])
    assert plain.tobytes() == other.tobytes()


def test_long_description_is_not_truncated(model):
    prefix = "那天下午我们在车站外面等了很久，街上人来人往，后来天也慢慢黑了。" * 6
    assert model.understand(prefix + "来的是个戴眼镜的男人。").items() >= {"Male": True, "Eyeglasses": True}.items()
    assert model.understand(prefix + "来的是个没戴眼镜的女人。").items() >= {"Male": False, "Eyeglasses": False}.items()


def test_unreadable_or_attribute_free_text_logs_warning(model, caplog):
    model.generate(["𓀀𓀁𓀂𓀃", "今天天气不错"])
    assert "cannot read" in caplog.records[0].message
    assert "names no trait" in caplog.records[1].message


@pytest.mark.parametrize(
    "request_",
    [{"texts": " \u200b"}, {"texts": "人" * 2001}, {"n": 0}, {"n": 10_001}, {"seed": -1}, {"guidance": np.nan}],
)
def test_invalid_request_is_rejected(model, request_):
    with pytest.raises(InputError):
        model.generate(**{"texts": "男人"} | request_)


def test_generate_writes_an_index_and_never_overwrites(t2f, tmp_path, model):
    (tmp_path / "prompts.txt").write_bytes("戴帽子的老人\r\n\r\n微笑的年轻女人\r\n".encode("gbk"))
    assert t2f("generate", "--prompts", "prompts.txt", "-n", 2, "--seed", 5, "--out", "out")[0] == 0
    before = {path.read_bytes() for path in (tmp_path / "out").glob("*.png")}
    assert t2f("generate", "戴帽子的老人", "--out", "out")[0] == 0
    assert before < {path.read_bytes() for path in (tmp_path / "out").glob("*.png")}

    rows = read_index(tmp_path / "out")
    old, young = "戴帽子的老人", "微笑的年轻女人"
    assert [(row["text"], row["seed"]) for row in rows] == [(old, 5), (old, 6), (young, 5), (young, 6), (old, 0)]
    face = Image.open(tmp_path / "out" / rows[3]["file"])
    assert face.tobytes() == model.generate(young, seed=6)[0].tobytes()
    assert "Synthetic" in face.info["Comment"]


@pytest.mark.parametrize("options", [["-n", 2], ["--steps", 2]], ids=str)
def test_generate_encodes_each_text_once(t2f, model, monkeypatch, options):
    monkeypatch.setattr(TextToFace, "load", lambda *arguments, **keywords: model)
    with mock.patch.object(model.backbone, "encode", wraps=model.backbone.encode) as encode:
        assert t2f("generate", "男人", "女人", *options, "--out", "out")[0] == 0
    assert [call.args[0] for call in encode.call_args_list] == [["男人"], ["女人"]]


def read_index(directory):
    return [json.loads(line) for line in (directory / "faces.jsonl").read_bytes().splitlines()]


def test_png_metadata_and_index_row_reproduce_face(t2f, tmp_path, model):
    text = "戴眼镜的男人"
    assert t2f("generate", text, "--guidance", 4.25, "--seed", 7, "--device", "cpu", "--out", "out")[0] == 0
    assert t2f("generate", text, "--seed", 7, "--device", "cpu", "--out", "out")[0] == 0
    rows = read_index(tmp_path / "out")
    assert [row["guidance"] for row in rows] == [4.25, model.default_guidance]
    cpu_model = TextToFace.load(runtime=Runtime.from_options("cpu", "fp32"))
    for row in rows:
        face = Image.open(tmp_path / "out" / row["file"])
        stored = [face.text[key] for key in ("Description", "Seed", "Guidance", "Model")]
        assert stored == [text, "7", str(row["guidance"]), model.digest]
        assert (row["model"], row["understood"]) == (model.digest, model.understand(text))
        assert face.tobytes() == cpu_model.generate(row["text"], 1, row["seed"], row["guidance"])[0].tobytes()


def test_a_model_without_guidance_warns_and_records_none(t2f, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(TextToFace, "default_guidance", None)
    assert t2f("generate", "男人", "--guidance", 5, "--out", "out")[0] == 0
    assert "--guidance has no effect" in caplog.text
    assert read_index(tmp_path / "out")[0]["guidance"] is None


@pytest.mark.parametrize("ending", [b"}\n", b"}", b', "te'], ids=["complete", "no newline", "truncated"])
def test_the_name_of_a_deleted_face_is_not_reused(tmp_path, model, ending):
    old_row = b'{"file": "face-00007.png", "seed": 0' + ending
    (tmp_path / "faces.jsonl").write_bytes(old_row)
    write_faces(model, ["男人"], tmp_path, n=1, seed=0)
    first_line, second_line = (tmp_path / "faces.jsonl").read_bytes().splitlines()
    assert first_line == old_row.strip()
    assert json.loads(second_line)["file"] == "face-00008.png"


def test_prompts_are_read_in_the_named_encoding(t2f, tmp_path):
    (tmp_path / "prompts.txt").write_bytes("戴眼鏡的男人\n".encode("big5"))
    assert t2f("generate", "--prompts", "prompts.txt", "--encoding", "big5", "--out", "out")[0] == 0
    assert [row["text"] for row in read_index(tmp_path / "out")] == ["戴眼鏡的男人"]


@pytest.mark.parametrize(
    "arguments", [["generate", "男人", "--out", "o"], ["serve", "--port", "0"], ["fid", "two", "two"]], ids=str
)
@pytest.mark.parametrize(("device", "cause"), [("cuda", "no cuda device"), ("gpu", "auto, cpu")])
def test_unavailable_or_unknown_device_is_reported(t2f, tmp_path, monkeypatch, arguments, device, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    (tmp_path / "two").mkdir()
    for name in ("a.png", "b.png"):
        Image.new("RGB", (8, 8)).save(tmp_path / "two" / name)
    status, _, errors = t2f(*arguments, "--device", device)
    assert (status, errors.count("\n")) == (2, 1)
    assert "--device: " in errors
    assert cause in errors


def test_fid_skips_grids_and_warns_of_small_sample(t2f, tmp_path, model, caplog):
    generated = tmp_path / "generated"
    write_faces(model, ["男人"], generated, n=2, seed=0)
    grid_path = write_faces(model, ["女人"], generated, n=1, seed=0)
    shutil.copy(grid_path, generated / "renamed.png")
    Image.open(grid_path).save(generated / "grid-2.png", pnginfo=build_png_metadata())  # as version 0.6.0 wrote it
    (tmp_path / "faces").mkdir()
    for number, path in enumerate(generated.glob("face-*.png"), 1):
        Image.open(path).save(tmp_path / f"faces/grid-{number}.png")  # not written by t2f, so not a grid
    result = json.loads(t2f("fid", "generated", "faces", "--json")[1])
    assert (result["n_a"], result["n_b"]) == (3, 3)
    assert result["fid"] == pytest.approx(0, abs=0.01)
    assert "generated: left out 4 grids" in caplog.text
    assert "FID is biased upwards" in caplog.text


def test_fid_reads_npz_files_and_refuses_them_beside_other_weights(t2f, tmp_path):
    np.savez(tmp_path / "a.npz", mu=np.zeros(4), sigma=np.eye(4))
    np.savez(tmp_path / "b.npz", mu=np.ones(4), sigma=9 * np.eye(4))
    np.savez(tmp_path / "wide.npz", mu=np.zeros(2048), sigma=np.eye(2048, dtype=np.float32))
    result = json.loads(t2f("fid", "a.npz", "b.npz", "--json")[1])
    assert result == {"fid": pytest.approx(4 + 4 * (3 - 1) ** 2), "n_a": None, "n_b": None, "extractor": mock.ANY}
    for name in ("a.png", "b.png"):
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    assert "a.npz: has 4 features" in t2f("fid", ".", "a.npz")[2]
    assert "--weights pytorch-fid" in t2f("fid", ".", "wide.npz")[2]


def test_strip_interpolates_monotonically_between_two_texts(t2f, tmp_path, model):
    texts = "黑发的女人", "金发的女人"
    assert t2f("generate", *texts, "--steps", 5, "-n", 2, "--seed", 3, "--out", "out")[0] == 0
    rows = read_index(tmp_path / "out")
    assert [(row["seed"], row["share"]) for row in rows] == [(seed, k / 4) for seed in (3, 4) for k in range(5)]
    assert {(row["to"], row["steps"], row["model"]) for row in rows} == {(texts[1], 5, model.digest)}
    strip = np.stack([Image.open(tmp_path / "out" / row["file"]) for row in rows[5:]]).astype(float)
    assert np.array_equal(strip[[0, -1]], np.stack(model.generate(texts, seed=4)))
    assert (np.diff(np.abs(strip - strip[0]).mean(axis=(1, 2, 3))) > 0).all()
    width, height = Image.open(tmp_path / "out/grid.png").size
    assert (width, height) == (5 * 128, 2 * (128 + 3 * LINE_PX))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", "男人", "--steps", "5", "--out", "o"], "between two descriptions"),
        (["generate", "男人", "女人", "--steps", "0", "--out", "o"], "steps: 0"),
        (["generate", "男人", "女人", "--steps", "200", "-n", "51", "--out", "o"], "10,200"),
        (["generate", "", "--out", "o"], "description 1 is empty"),
        (["generate", "--prompts", "gone.txt", "--out", "o"], "gone.txt"),
        (["generate", "男人", "--encoding", "gbk", "--out", "o"], "--encoding"),
        (["generate", "男人", "--model", "nowhere", "--out", "o"], "nowhere"),
        (["generate", "男人", "--model", "models:/t2f@champion", "--out", "o"], "no MLflow store"),
        (["generate", "男人", "--out", "one/0.png"], "0.png"),
        (["fid", "one", "one"], "one: FID needs at least 2"),
        (["fid", "empty", "one"], "empty"),
        (["fid", "one/0.png", "one"], "0.png"),
        (["import-generator", "one/0.png", "--out", "g.safetensors"], "0.png"),
        (["run"], "not a t2f workspace"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(t2f, tmp_path, monkeypatch, arguments, message):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    (tmp_path / "empty").mkdir()
    (tmp_path / "one").mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "one/0.png")
    status, _, errors = t2f(*arguments)
    assert (status, errors.count("\n")) == (2, 1)
    assert message in errors
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "one"]


def test_unknown_stage_prints_one_line_and_writes_nothing(t2f, tmp_path):
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    status, _, errors = t2f("stage", "tain")
    assert (status, errors.count("\n")) == (2, 1)
    assert "tain: no such stage" in errors
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dvc.yaml", "params.yaml"]


def test_fid_is_near_zero_for_same_images_in_other_formats(t2f, tmp_path, model):
    faces = model.generate("一个人", n=12)
    for directory_name in ("clean", "saved", "other"):
        (tmp_path / directory_name).mkdir()
    rotated_exif = Image.Exif()
    rotated_exif[0x0112] = 6
    writers = [
        lambda face, path: face.convert("RGBA").save(f"{path}.PNG"),
        lambda face, path: face.convert("CMYK").save(f"{path}.tif"),
        lambda face, path: face.save(f"{path}.webp", lossless=True),
        lambda face, path: face.rotate(90).save(f"{path}.png", exif=rotated_exif),
    ]
    for number, face in enumerate(faces[:6]):
        face.save(tmp_path / f"clean/{number}.png")
        writers[number % len(writers)](face, tmp_path / f"saved/脸{number}")
        faces[6 + number].save(tmp_path / f"other/{number}.png")
    (tmp_path / "saved/._0.png").write_bytes(b"\0")
    same, different = (json.loads(t2f("fid", "clean", other, "--json")[1]) for other in ("saved", "other"))
    assert (same["n_a"], same["n_b"]) == (6, 6)
    assert 0 <= same["fid"] < 0.05 < 10 < different["fid"]


def test_imported_generator_reproduces_reference_image(t2f, tmp_path, shared):
    source = shared / "checkpoints/stylegan2-ada.pkl"
    assert t2f("import-generator", source, "--out", "g.safetensors")[0] == 0
    expected = np.load(source.with_suffix(".expected.npz"))
    generator = load_generator(tmp_path / "g.safetensors")
    image = generator.synthesis(generator.mapping(torch.from_numpy(expected["z"])))
    np.testing.assert_allclose(image, expected["image"], atol=1e-4)
