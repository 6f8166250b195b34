import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from t2f_core.data import formats
from t2f_core.data.config import MAX_TEXT_CHARACTERS, SourceConfig
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.ingest import ingest_sources
from t2f_core.data.parquet import read_table
from t2f_core.data.photos import PhotoDataset, compute_pixel_digest
from t2f_core.data.readers.images import read_image
from t2f_core.data.transforms import crop_and_resize
from t2f_core.errors import InputError

TABLES = ("photos", "labels", "landmarks", "captions")


def ingest_tables(output_directory, synthetic_sources=None, **sources):
    counts = ingest_sources(sources, 16, output_directory, torch.device("cpu"), synthetic_sources)
    return counts, {name: read_table(output_directory / f"{name}.parquet") for name in TABLES}


def write_photos(directory, names, shape):
    directory.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for name in names:
        Image.fromarray(rng.integers(0, 256, (*shape, 3), np.uint8)).save(directory / name)


@pytest.fixture
def celeba(tmp_path):
    directory = tmp_path / "celeba"
    write_photos(directory / "Img/img_align_celeba", ["000001.jpg", "000002.jpg"], (218, 178))
    for name, text in {
        "Anno/list_attr_celeba.txt": "3\nMale Young \n000003.jpg 1 1\n000002.jpg -1  1\n000001.jpg  1 -1\n",
        "Anno/identity_CelebA.txt": "000002.jpg 9\n000001.jpg 2880\n",
        "Anno/list_landmarks_align_celeba.txt": f"1\n{' '.join('abcdefghij')}\n000002.jpg{' 89  80' * 5}\n",
        "Eval/list_eval_partition.txt": "000002.jpg 2\n000001.jpg 0\n",
    }.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text, newline="\r\n")
    return directory


@pytest.fixture
def custom_directory(tmp_path):
    directory = tmp_path / "own"
    write_photos(directory, [f"{number}.png" for number in range(10)], (18, 20))
    rows = ["0.png,微笑的女人,007", "1.png,,007", f"2.png,{'长' * (MAX_TEXT_CHARACTERS + 1)},", "absent.png,A man,"]
    rows += [f"0.png,第{number}种说法,007" for number in range(7)]
    (directory / "captions.csv").write_text("\n".join(["image,caption,identity", *rows]), encoding="utf-8")
    return directory


def test_celeba_is_joined_by_name(tmp_path, celeba):
    counts, tables = ingest_tables(tmp_path / "out", celeba=SourceConfig(path=str(celeba), split="published"))
    expected = crop_and_resize(read_image(celeba / "Img/img_align_celeba/000001.jpg"), (19, 45, 159, 185), 16)
    assert tables["photos"].iloc[0, :5].tolist() == [
        "celeba",
        "000001.jpg",
        "2880",
        compute_pixel_digest(expected),
        "train",
    ]
    assert np.array_equal(PhotoDataset.open(tmp_path / "out/photos.parquet", tmp_path / "cache")[:1][0], expected)
    assert tables["labels"].iloc[:, 1:].to_numpy().tolist() == [
        ["000001.jpg", True, False],
        ["000002.jpg", False, True],
    ]
    assert tables["landmarks"].set_index("image_id")["points"]["000002.jpg"].tolist() == [0.5, 0.25] * 5
    assert list(tables["captions"]) == ["source", "image_id", "identity", "published", "caption", "pair_id"]
    assert counts["celeba"]["rows_without_photo"] == 1
    assert all(pq.read_schema(tmp_path / f"out/{name}.parquet").metadata[b"t2f_format"] == b"1" for name in TABLES)


def test_excluded_photos_and_captions_are_reported_and_counted(tmp_path, custom_directory, caplog):
    (custom_directory / "9.png").write_bytes(b"broken")
    counts, tables = ingest_tables(tmp_path / "out", own=SourceConfig(path=str(custom_directory)))
    assert counts["own"] == {
        "photos": 9,
        "people": 8,
        "captions": 9,
        "broken": 1,
        "without_face": 9,
        "several_faces": 0,
        "photos_without_caption": 8,
        "captions_without_photo": 1,
        "rows_without_photo": 0,
        "empty_captions": 1,
        "long_captions": 1,
    }
    assert "9.png" in caplog.text and "2.png" in caplog.text
    findings = read_table(tmp_path / "out/findings.parquet").groupby("cause")["name"].agg(list)
    assert findings["caption_without_photo"] == ["absent.png"] and findings["empty_caption"] == ["1.png"]
    assert tables["photos"]["identity"][:3].tolist() == ["007", "007", "2.png"]
    assert list(tables["labels"]) == ["source", "image_id"]


def test_too_many_broken_photos_leave_no_output(tmp_path, custom_directory):
    for name in ("8.png", "9.png"):
        (custom_directory / name).write_bytes(b"")
    with pytest.raises(InputError, match="over 10% of its 10 photos"):
        ingest_tables(tmp_path / "out", own=SourceConfig(path=str(custom_directory)))
    assert not list((tmp_path / "out").iterdir())


def test_editing_a_caption_changes_only_the_caption_table(tmp_path, celeba, custom_directory):
    def ingest_and_read_bytes():
        ingest_tables(
            tmp_path / "out", own=SourceConfig(path=str(custom_directory)), celeba=SourceConfig(path=str(celeba))
        )
        return {name: (tmp_path / f"out/{name}.parquet").read_bytes() for name in TABLES}

    before = ingest_and_read_bytes()
    assert ingest_and_read_bytes() == before
    (custom_directory / "captions.csv").write_bytes(
        (custom_directory / "captions.csv").read_bytes().replace(b"1.png,,", b"1.png,A boy,")
    )
    assert [name for name, content in ingest_and_read_bytes().items() if content != before[name]] == ["captions"]


def test_a_synthetic_source_is_ingested_with_a_directory(tmp_path, celeba):
    synthetic_sources = {
        "demo": (iter(np.zeros((2, 32, 32, 3), np.uint8)), pd.DataFrame({"Bald": [True, False]}, ["a", "b"]))
    }
    _, tables = ingest_tables(
        tmp_path / "out", synthetic_sources, demo=SourceConfig(path=""), celeba=SourceConfig(path=str(celeba))
    )
    assert tables["photos"]["image_id"].tolist() == ["a", "b", "000001.jpg", "000002.jpg"]
    assert tables["labels"]["Bald"].tolist() == [True, False, pd.NA, pd.NA]
    assert (tables["labels"].dtypes[2:] == "boolean").all()


def test_a_published_split_must_exist_and_not_overlap(tmp_path, celeba, custom_directory):
    (celeba / "Eval/list_eval_partition.txt").write_text("000001.jpg 0\n000001.jpg 2\n")
    for directory, cause in [(custom_directory, "no published split"), (celeba, "000001.jpg is in train and test")]:
        with pytest.raises(InputError, match=cause):
            ingest_tables(tmp_path / "out", main=SourceConfig(path=str(directory), split="published"))


def test_real_sets_without_photos_are_ingested(tmp_path, shared):
    expected = {"coco": 25_014, "flickr8k-cn": 40_455, "face2text": 17_021, "msrp": 2 * 5_801}
    counts, tables = ingest_tables(
        tmp_path, **{name: SourceConfig(path=str(shared / "data" / name)) for name in expected}
    )
    assert {name: count["captions"] for name, count in counts.items()} == expected
    assert counts["face2text"]["empty_captions"] == 1 and tables["photos"].empty
    images_in_pair = tables["captions"].groupby("pair_id")["image_id"].nunique()
    assert images_in_pair.value_counts().to_dict() == {1: 3_900, 2: 1_901}


def test_photos_that_were_read_do_not_stay_in_memory(tmp_path):
    file = tmp_path / "photos.npy"
    np.save(file, np.full((2000, 128, 128, 3), 7, np.uint8))
    photos = PhotoDataset(np.load(file, mmap_mode="r"), np.arange(2000))
    before = psutil.Process().memory_info().rss
    assert all((photos[start : start + 50] == 7).all() for start in range(0, 2000, 50))
    assert psutil.Process().memory_info().rss - before < file.stat().st_size / 4


def test_real_celeba_is_listed(shared):
    listing = formats.read_dataset(shared / "data/celeba")
    assert (len(listing.photos), len({listing.identities[name] for name in listing.photos})) == (18_154, 6_649)
    assert listing.labels.shape == (202_599, 40) and len(dict(listing.splits)) == 202_599


@pytest.mark.parametrize(
    ("path", "format_name", "caption_count", "photo_count", "joined_count"),
    [
        ("mm-celeba-hq", "mm-celeba-hq", 52_480, 5_248, 52_480),
        ("face2text/raw_2.0.jsonl", "face2text", 17_022, 1_883, 3_010),
    ],
)
def test_real_caption_sets_join_celeba_photos(shared, path, format_name, caption_count, photo_count, joined_count):
    reader = SourceReader()
    listing = formats.read_dataset(shared / "data" / path, shared / "data/celeba/img_align_celeba", reader)
    assert reader.report.format_name == format_name
    assert (len(listing.captions), len(listing.photos)) == (caption_count, photo_count)
    assert sum(caption.image_id in listing.photos for caption in listing.captions) == joined_count
    assert listing.photos.keys() <= listing.identities.keys()
