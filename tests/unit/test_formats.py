import os
import pickle

import pytest

from t2f_core.data import formats
from t2f_core.data.formats.matching import PhotoIndex
from t2f_core.data.formats.reader import SourceReader
from t2f_core.errors import InputError
from tests.support.datasets import write_files

MAPPING = {"CelebA-HQ-to-CelebA-mapping.txt": "idx orig_idx orig_file\n7 1 000002.jpg\n12 0 000001.jpg\n"}
FACE2TEXT = [{"filename": "000002.jpg", "description": "one"}]
COCO = {"images": [{"id": 5, "file_name": "b.jpg"}, {"id": 9, "file_name": "a.jpg"}]}


# (format name, files with the photo first, image id, published split). Each has the single caption "one".
CASES = [
    (
        "mm-celeba-hq",
        {"image/7.jpg": "", "text/7.txt": "one \n", "test/filenames.pickle": pickle.dumps([7])},
        "7.jpg",
        "test",
    ),
    (
        "mm-celeba-hq",
        {"CelebA-HQ-img/7.jpg": "", "text/celeba-caption/7.txt": "one"},
        "7.jpg",
        None,
    ),
    (
        "celebatext-hq",
        {"CelebAimg/7.jpg": "", "captions/7.txt": "one", "data_flist/train.flist": "/x/7.jpg"},
        "7.jpg",
        "train",
    ),
    (
        "face2text",
        {"a/b.jpg": "", "clean.json": [{"image": "a/b.ppm", "descriptions": [{"text": "one"}]}]},
        "a/b.ppm",
        None,
    ),
    ("face2text", {"v1/000002.jpg": "", "v1/raw.json": FACE2TEXT}, "000002.jpg", None),
    (
        "face2text",
        {"000002.jpg": "", "raw_2.1.json": FACE2TEXT, "clean_dev_2.1.json": FACE2TEXT},
        "000002.jpg",
        "validation",
    ),
    (
        "coco",
        {
            "val2017/a.jpg": "",
            "annotations/captions_val2017.json": COCO | {"annotations": [{"image_id": 9, "caption": "one"}]},
        },
        "a.jpg",
        "test",
    ),
    (
        "coco-cn",
        {"val2014/C_1.jpg": "", "imageid.human-written-caption.txt": "C_1#0\tone", "coco-cn_train.txt": "C_1"},
        "C_1.jpg",
        "train",
    ),
    ("flickr8k-cn", {"Flicker8k_Dataset/a.jpg": "", "flickr8kzhc.caption.txt": "a.jpg#zhc#0 one"}, "a.jpg", None),
    ("own", {"images/张三.JPG": "", "Captions.CSV": "image,caption\n张三.jpg,one"}, "images/张三.JPG", None),
    ("own", {"x/a.png": "", "x/a.txt": "one", "README.txt": "Notes"}, "x/a.png", None),
    ("own", {"a.png": "", "a.png.txt": "one"}, "a.png", None),
    ("own", {"10_人像/a.png": "", "10_人像/a.caption": "one", "10_人像/a.npz": ""}, "10_人像/a.png", None),
    ("own", {"a.png": "", "a.json": {"caption": "one", "width": 3}}, "a.png", None),
    ("own", {"a.png": "", "a.txt": "one", "a.json": {"caption": "one"}}, "a.png", None),
    ("own", {"a.png": "", "a.txt": "one", "a-masklabel.png": "", "masks/a.png": ""}, "a.png", None),
    ("own", {"test/a.png": "", "test/metadata.jsonl": {"file_name": "a.png", "text": "one"}}, "test/a.png", "test"),
    ("own", {"a.png": "", "metadata.jsonl": {"file_name": "a.png", "text": ["one"]}}, "a.png", None),
    ("own", {"a.png": "", "标注.csv": "图片,描述,划分\na.png,one,训练"}, "a.png", "train"),
    ("own", {"001.png": "", "captions.csv": "image,caption\n1,one"}, "001.png", None),
    ("own", {"a.png": "", "captions.csv": "image,caption\na,one", "old.csv": "image,caption\na,two"}, "a.png", None),
    ("own", {"set/a.png": "", "set/captions.csv": "image,caption\na.png,one"}, "a.png", None),
    ("own", {"images/a.png": "", "notes/captions.csv": "image,caption\n../images/a.png,one"}, "images/a.png", None),
    *[
        ("own", {f"images/{stem}.jpg": "", f"{directory}/{stem}.txt": "one"}, f"images/{stem}.jpg", None)
        for stem in ("7", "000007", "20260101_a", "anna")
        for directory in ("text", "captions")
    ],
    ("mm-celeba-hq", {"images/7.jpg": "", "celeba_caption/7.txt": "one"}, "7.jpg", None),
]


@pytest.mark.parametrize(("format_name", "files", "image_id", "split"), CASES)
def test_each_format_joins_captions_to_photos(tmp_path, format_name, files, image_id, split):
    reader = SourceReader()
    listing = formats.read_dataset(write_files(tmp_path, files), reader=reader)
    assert reader.report.format_name == format_name
    assert listing.photos == {image_id: tmp_path / next(iter(files))}
    assert [caption[:2] for caption in listing.captions] == [(image_id, "one")]
    assert dict(listing.splits).get(image_id) == split


def test_hq_captions_join_celeba_originals_through_the_mapping(tmp_path):
    labels = {"CelebAMask-HQ-attribute-anno.txt": "2\nMale Young\n12.jpg  1 1\n7.jpg  -1 1\n"}
    captions = write_files(tmp_path / "hq", {"celeba-caption/7.txt": "one"} | labels)
    celeba = write_files(
        tmp_path / "celeba", {"img/000001.jpg": "", "img/000002.jpg": "", "identity_CelebA.txt": "000002.jpg 5"}
    )
    with pytest.raises(InputError, match="needs CelebA-HQ-to-CelebA-mapping"):
        formats.read_dataset(captions, celeba / "img")
    listing = formats.read_dataset(write_files(captions, MAPPING), celeba / "img")
    assert (listing.photos, listing.framing) == ({"7.jpg": celeba / "img/000002.jpg"}, "celeba")
    assert listing.identities == {"7.jpg": "5"}
    assert listing.labels.loc["7.jpg"].to_dict() == {"Male": False, "Young": True}


def test_a_pickled_list_runs_no_code(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_files(tmp_path, {"text/7.txt": "one", "train/filenames.pickle": pickle.dumps([DirectoryCreator()])})
    with pytest.raises(InputError, match="code is never loaded"):
        list(formats.read_dataset(tmp_path).splits)
    assert not (tmp_path / "ran").exists()


def test_names_match_one_photo_or_none(tmp_path):
    index = PhotoIndex(
        write_files(tmp_path / "pics", dict.fromkeys(["001.jpg", "a/x.jpg", "b/x.jpg", "b/001.jpg"], ""))
    )
    names = {"001": "001.jpg", ".\\A\\x.JPG": "a/x.jpg", "pics/b/x.jpg": "b/x.jpg", "C:\\me\\a\\x.jpg": "a/x.jpg"}
    assert {name: index.match_name(name) for name in names} == names
    assert index.match_name("c/001.jpg") is None
    with pytest.raises(InputError, match="could be"):
        index.match_name("x.jpg")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.jpg": ""}, "accepted are CelebA"),
        ({"a/raw.json": [], "b/captions.csv": ""}, r"several data sets \(a, b\)"),
        ({"raw.json": [{"filename": "a.jpg"}]}, "record 1 has no description"),
        ({"captions_val2017.json": COCO}, "not a COCO caption file"),
        ({"list_attr_celeba.txt": "2\nMale Young\n1.jpg 1 1\n2.jpg 1"}, "2.jpg has fewer than 2 values"),
        ({"list_attr_celeba.txt": "1\nMale Young\n1.jpg 1 yes"}, "2 numbers"),
        ({"captions.csv": "image,caption,identity\na,x,1\na,y,2"}, "two identities"),
        ({"captions.csv": "image,caption\n2,x", "001.jpg": ""}, "names none of the photos"),
    ],
)
def test_invalid_directories_are_rejected_with_the_cause(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        formats.read_dataset(write_files(tmp_path, files))
