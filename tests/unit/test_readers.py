import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from t2f_core.data.readers import images
from t2f_core.data.readers.images import list_images, read_image
from t2f_core.data.readers.records import read_records
from t2f_core.data.readers.tables import read_rows
from t2f_core.data.readers.text import read_lines
from t2f_core.errors import InputError

property_settings = settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
PHRASES = [
    "一位金色长发的年轻女性",
    "戴眼镜的中年男子",
    "黑色頭髮的女孩",
    "，",
    "；",
    " a man",
    ",",
    ";",
    '"',
    "\t",
    "007",
]
sentences = st.lists(st.sampled_from(PHRASES), max_size=5).map(lambda parts: f"这个人有{''.join(parts)}面带微笑")
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gbk"])
line_ends = st.sampled_from(["\n", "\r\n", "\r"])
COLUMNS = ("image", "caption")

RGB = np.stack([*np.meshgrid(np.arange(0, 240, 6), np.arange(0, 240, 8)), np.full((30, 40), 90)], 2).astype(np.uint8)


@property_settings
@given(st.lists(sentences, min_size=1, max_size=4), encodings, line_ends)
def test_lines_round_trip_in_any_encoding_and_line_end(tmp_path, lines, encoding, line_end):
    (tmp_path / "p.txt").write_bytes(f" {line_end}{line_end}".join(lines).encode(encoding))
    assert read_lines(tmp_path / "p.txt") == lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("text", ["", "性别：男；发色：黑；眼镜：有；表情：微笑"])
def test_empty_and_heavily_punctuated_text_is_decoded(tmp_path, text, encoding):
    (tmp_path / "p.txt").write_bytes(text.encode(encoding))
    assert read_lines(tmp_path / "p.txt") == text.split()


@property_settings
@given(st.lists(sentences, min_size=1, max_size=4), encodings, line_ends, st.sampled_from(",;\t"), st.booleans())
def test_a_csv_table_round_trips_in_any_dialect(tmp_path, captions, encoding, line_end, separator, has_title_rows):
    rows = [[f"{number:03}", caption] for number, caption in enumerate(captions)]
    header_rows = [["My faces, 2024"], [], [" Image", "CAPTION ", ""], ["", ""]] if has_title_rows else [COLUMNS]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows([*header_rows, *rows, []])
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode(encoding))
    assert [list(row.values()) for row in read_rows(tmp_path / "t.csv", COLUMNS)] == rows


def test_json_lines_and_parquet_values_are_read_as_text(tmp_path):
    frame = pd.DataFrame({"Image": ["007", "008"], "caption": ["微笑", None], "identity": [12, None], "x": [[1], [2]]})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for name in ("t.parquet", "t.jsonl"):
        rows = read_rows(tmp_path / name, [*COLUMNS, "identity"])
        assert [list(row.values()) for row in rows] == [["007", "微笑", "12"], ["008", "", ""]]


def test_records_are_read_from_a_json_list_or_json_lines(tmp_path):
    records = [{"a": "x\u2028y"}, {"a": 2}]
    for text in (json.dumps(records, indent=1), "\n\n".join(json.dumps(row, ensure_ascii=False) for row in records)):
        (tmp_path / "r.json").write_text(text, encoding="utf-8")
        assert read_records(tmp_path / "r.json") == records


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"file,text\na,b\n", "no header row"),
        ("t.csv", b"image,caption\na,b\nc,tall, thin\n", "line 3 has more cells"),
        ("t.csv", b'image,caption\na,"open\nb,c\n', "line 2 has a stray or unclosed"),
        ("t.csv", b"image,caption,Caption\na,b,c\n", "two columns"),
        ("t.csv", b"\xff\xd8\xff\xe0\x00", "not text"),
        ("t.jsonl", b'{"image": "a", "caption": "b"}\n{"image": ', "line 2 is not valid JSON"),
        ("t.jsonl", b'{"image": "a"}', "no column named caption"),
        ("t.jsonl", b'{"image": "a", "caption": ["b", "c"]}', "several values"),
        ("t.parquet", b"PAR1", "not a readable Parquet"),
    ],
)
def test_an_invalid_table_is_rejected_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_rows(tmp_path / name, COLUMNS)


@property_settings
@given(st.sampled_from(["t.csv", "t.jsonl", "t.parquet"]), st.sampled_from([b"", b"image,caption\n"]), st.binary())
def test_arbitrary_bytes_give_rows_or_a_one_line_error(tmp_path, name, start, content):
    (tmp_path / name).write_bytes(start + content)
    try:
        read_rows(tmp_path / name, COLUMNS)
    except InputError as error:
        assert name in str(error) and "\n" not in str(error)


@pytest.mark.parametrize(
    ("name", "mode", "tolerance"),
    [("a.PNG", "RGBA", 0), ("a.tif", "CMYK", 0), ("a.jpg", "CMYK", 3), ("a.webp", "RGB", 4), ("a.gif", "P", 20)],
)
def test_color_modes_are_converted_to_rgb(tmp_path, name, mode, tolerance):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name)
    pixels = read_image(tmp_path / name)
    assert pixels.dtype == np.uint8 and np.abs(pixels.astype(int) - RGB).mean() <= tolerance


@pytest.mark.parametrize(
    ("name", "dtype", "white"),
    [
        ("a.png", "u1", 255),
        ("a.png", "<u2", 65535),
        ("a.tif", ">u2", 65535),
        ("a.tif", "i4", 65535),
        ("a.tif", "f4", 1),
    ],
)
def test_grayscale_is_scaled_from_any_bit_depth(tmp_path, name, dtype, white):
    Image.fromarray((RGB[..., 0].astype(float) * white / 255).astype(dtype)).save(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name), RGB[..., [0, 0, 0]])


@pytest.mark.parametrize(("mode", "options"), [("RGBA", {}), ("LA", {}), ("P", {"transparency": 0})])
def test_transparency_is_white(tmp_path, mode, options):
    Image.new(mode, (4, 4)).save(tmp_path / "a.png", **options)
    assert (read_image(tmp_path / "a.png") == 255).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp", "a.jpg"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_orientation_is_applied(tmp_path, name, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(RGB, turns)).save(tmp_path / name, exif=exif)
    assert np.abs(read_image(tmp_path / name).astype(int) - RGB).mean() < 4


@property_settings
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "BMP"]), st.floats(0, 0.9, allow_subnormal=False))
def test_a_truncated_image_is_rejected(tmp_path, image_format, share):
    buffer = io.BytesIO()
    # Large enough that the last tenth holds pixels, and not just a trailer.
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)).save(buffer, image_format)
    (tmp_path / "cut.jpg").write_bytes(buffer.getvalue()[: int(buffer.tell() * share)])
    with pytest.raises(InputError, match=r"cut\.jpg"):
        read_image(tmp_path / "cut.jpg")


def test_an_image_over_the_pixel_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 10**6)
    Image.new("1", (1001, 1000)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="limit of 1 megapixels"):
        read_image(tmp_path / "a.png")


def test_listing_skips_hidden_files_and_symlink_cycles(tmp_path):
    for name in ["b.JPG", "a/张三.webp", "._b.JPG", "Thumbs.db", ".cache/c.png", "__MACOSX/d.png", "b.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert list_images(tmp_path) == [tmp_path / "a/张三.webp", tmp_path / "b.JPG"]
    for name, cause in [("b.txt", "a file"), ("absent", "no such directory")]:
        with pytest.raises(InputError, match=f"{name}: {cause}"):
            list_images(tmp_path / name)
