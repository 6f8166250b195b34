"""Opening a source: archives, tables and caption files, and the report of what is excluded."""

import base64
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from t2f_core.data.config import MAX_TEXT_CHARACTERS, SourceConfig
from t2f_core.data.formats.columns import LABELS
from t2f_core.data.readers.images import read_image
from t2f_core.data.report import Cause
from t2f_core.data.sources import inspect_source, open_source
from t2f_core.errors import InputError
from tests.support.datasets import (
    JPEG,
    SAMPLE_FILES,
    encode_image,
    encode_tar,
    encode_zip,
    write_files,
)


def open_and_inspect(path, **options):
    with open_source("set", SourceConfig(path=str(path), **options)) as source:
        return source, "\n".join(inspect_source(source))


def list_captions(source):
    return [caption[:2] for caption in source.captions]


TEN_PHOTOS = {f"{number}.jpg": JPEG for number in range(10)}


@pytest.mark.parametrize(
    ("files", "source_name", "image_id"),
    [
        ({"set.zip": encode_zip(SAMPLE_FILES)}, "set.zip", "a.jpg"),
        (
            {"set.zip": encode_zip({f"set\\{name}": content for name, content in SAMPLE_FILES.items()})},
            "set.zip",
            "a.jpg",
        ),
        ({"set.tar.gz": encode_tar(SAMPLE_FILES, "w:gz")}, "set.tar.gz", "a.jpg"),
        ({"00000.tar": encode_tar(SAMPLE_FILES), "00000_stats.json": {"count": 1}}, ".", "00000/a.jpg"),
        ({"set.zip": encode_zip({"00000.tar": encode_tar(SAMPLE_FILES)})}, "set.zip", "00000/a.jpg"),
        ({"img.zip": encode_zip({"a.jpg": JPEG}), "captions.csv": "image,caption\na.jpg,微笑的女人"}, ".", "img/a.jpg"),
        (SAMPLE_FILES | {"backup.zip": encode_zip(SAMPLE_FILES)}, ".", "a.jpg"),
    ],
    ids=["zip", "windows-zip", "tgz", "shards", "zipped-shards", "zipped-photos", "backup"],
)
def test_archives_are_unpacked_and_listed(tmp_path, files, source_name, image_id):
    source, _ = open_and_inspect(write_files(tmp_path, files) / source_name)
    assert source.decoded_ids == [image_id]
    assert list_captions(source) == [(image_id, "微笑的女人")]


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_zip_member_names_without_the_utf8_flag_are_decoded(tmp_path, encoding):
    stem = "戴眼镜的中年男人的照片"
    placeholder = "x" * len(stem.encode(encoding))
    content = encode_zip({f"{placeholder}.jpg": JPEG, f"{placeholder}.txt": "one"})
    write_files(tmp_path, {"set.zip": content.replace(placeholder.encode(), stem.encode(encoding))})
    assert open_and_inspect(tmp_path / "set.zip")[0].decoded_ids == [f"{stem}.jpg"]


def test_errors_name_the_member_under_the_archive(tmp_path):
    write_files(tmp_path, {"set.zip": encode_zip({"captions.csv": "no header"})})
    with pytest.raises(InputError) as error:
        open_and_inspect(tmp_path / "set.zip")
    assert str(error.value).startswith(f"{tmp_path}/set.zip/captions.csv: no header row")


def test_chinese_clip_is_joined_by_id_within_each_split(tmp_path):
    texts = [{"text": "一位男士", "image_ids": [2, 1]}, {"text": "无图", "image_ids": []}]
    files = {
        "train_imgs.tsv": b"1\t%s\r2\t%s\r\n" % (base64.b64encode(JPEG), base64.urlsafe_b64encode(JPEG)),
        "train_texts.jsonl": "\n".join(map(json.dumps, texts)),
        "valid_imgs.tsv": b"1\t%s" % base64.b64encode(JPEG).rstrip(b"="),
        "valid_texts.jsonl": {"text": "老人", "image_ids": [1]},
    }
    source, report = open_and_inspect(write_files(tmp_path, files), split="published")
    expected = {"train_imgs/1.jpg": "一位男士", "train_imgs/2.jpg": "一位男士", "valid_imgs/1.jpg": "老人"}
    assert dict(list_captions(source)) == expected and source.decoded_ids == list(expected)
    assert list(source.published_splits.values()) == ["train", "train", "validation"]
    assert "name no image (1): train_texts.jsonl, record 2" in report


def test_imagefolder_splits_may_repeat_file_names(tmp_path):
    for split in ("train", "test"):
        write_files(tmp_path / split, {"a.jpg": JPEG, "metadata.csv": f"file_name,text\na.jpg,{split}"})
    source, report = open_and_inspect(tmp_path)
    assert list_captions(source) == [("test/a.jpg", "test"), ("train/a.jpg", "train")]
    assert "its own split is not used" in report


def test_kaggle_csv_annotations_are_read(tmp_path):
    files = {
        "img_align_celeba/img_align_celeba/000001.jpg": JPEG,
        "list_attr_celeba.csv": "image_id,MALE,Young\r\n000001.jpg,1,-1\r\n",
        "list_eval_partition.csv": "image_id,partition\r\n000001.jpg,2\r\n",
    }
    source, _ = open_and_inspect(write_files(tmp_path, files), split="published")
    assert source.dataset.labels.to_dict("index") == {"000001.jpg": {"Male": True, "Young": False}}
    assert source.published_splits == {"000001.jpg": "test"}


def test_celeba_hq_keeps_and_reports_a_photo_without_a_caption_file(tmp_path):
    files = {f"images/{number}.jpg": JPEG for number in range(3)}
    files |= {"celeba_caption/0.txt": "one", "celeba_caption/2.txt": "", "celeba-hq-attribute.txt": "Male\n0.jpg 1"}
    source, report = open_and_inspect(write_files(tmp_path, files))
    assert len(source.decoded_ids) == 3 and source.dataset.labels.loc["0.jpg", "Male"]
    assert "photos without a caption (2): 1.jpg; 2.jpg" in report


@pytest.mark.parametrize(
    "header",
    ["image,caption,person,Eyeglasses,age", "File Name,Text,Person ID,eyeglasses,age", "图片,描述,姓名,眼镜,age"],
)
def test_header_aliases_are_read_and_unused_columns_are_reported(tmp_path, header):
    table = f"{header}\n0.jpg,戴眼镜的男人,张三,是,30\n1.jpg,微笑的女人,N/A,0,\n2.jpg,头发花白的老人,张三,,"
    source, report = open_and_inspect(write_files(tmp_path, TEN_PHOTOS | {"captions.csv": table.encode("gbk")}))
    assert list_captions(source)[1] == ("1.jpg", "微笑的女人")
    assert source.dataset.identities == {"0.jpg": "张三", "2.jpg": "张三"}
    assert source.dataset.labels.to_dict() == {"Eyeglasses": {"0.jpg": True, "1.jpg": False}}
    assert "unused columns (1): age in captions.csv" in report and "encoding: gb18030 (1 file)" in report


def test_every_attribute_of_the_grammar_is_a_label_column():
    from t2f_core.data.grammar import ATTRIBUTES

    assert set(ATTRIBUTES) <= set(LABELS)


def test_a_table_beside_caption_files_adds_identities_and_labels(tmp_path):
    source, report = open_and_inspect(
        write_files(tmp_path, SAMPLE_FILES | {"people.csv": "image,person,Male,Bangs\na.jpg,anna,no,long"})
    )
    assert list_captions(source) == [("a.jpg", "微笑的女人")] and source.dataset.identities == {"a.jpg": "anna"}
    assert list(source.dataset.labels) == ["Male"] and "Bangs ('long' is not yes or no)" in report


def test_a_workbook_with_a_title_numbers_merged_cells_and_two_sheets_is_read(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["我的照片"], [], ["图片", "描述", "人物"], [1, "男人", "张三"], [2, "微笑的男人"]):
        workbook.active.append(row)
    workbook.active.merge_cells("C4:C5")
    workbook.create_sheet("notes").append(["to do"])
    second_sheet = workbook.create_sheet("more")
    second_sheet.append(["caption", "image"])
    second_sheet.append(["女人", "003.jpg"])
    workbook.save(write_files(tmp_path, {f"00{number}.jpg": JPEG for number in (1, 2, 3)}) / "captions.xlsx")
    source, report = open_and_inspect(tmp_path)
    assert list_captions(source) == [("001.jpg", "男人"), ("002.jpg", "微笑的男人"), ("003.jpg", "女人")]
    assert source.dataset.identities == {"001.jpg": "张三", "002.jpg": "张三"}
    assert "notes in captions.xlsx" in report


def test_markdown_is_one_caption_and_plain_lines_are_several(tmp_path):
    markdown = "## 外貌\n\n一位**年轻**女性。\n\n## 表情\n- 面带微笑\n"
    source, _ = open_and_inspect(
        write_files(tmp_path, {"a.jpg": JPEG, "a.txt": markdown, "b.jpg": JPEG, "b.txt": "one\n\n#two"})
    )
    assert list_captions(source) == [
        ("a.jpg", "外貌 一位年轻女性。 表情 面带微笑"),
        ("b.jpg", "one"),
        ("b.jpg", "#two"),
    ]


def test_heic_is_read(tmp_path):
    write_files(tmp_path, {"IMG_1.HEIC": encode_image("HEIF", (200, 40, 90)), "IMG_1.txt": "one"})
    assert open_and_inspect(tmp_path)[0].decoded_ids == ["IMG_1.HEIC"]
    assert np.abs(read_image(tmp_path / "IMG_1.HEIC").astype(int) - (200, 40, 90)).max() < 4


def test_a_color_profile_is_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # Exchange the red and blue primaries, and the profile's name.
    swapped = srgb.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))
    for profile, expected in ((swapped, (90, 40, 200)), (srgb, (200, 40, 90)), (b"damaged", (200, 40, 90))):
        Image.new("RGB", (4, 4), (200, 40, 90)).save(tmp_path / "a.png", icc_profile=profile)
        assert np.abs(read_image(tmp_path / "a.png").astype(int) - expected).max() <= 1


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"0.txt": "one", "a.CR2": "", "b.dng": ""}, "over 10% of its 12 photos .* a.CR2: an unsupported format"),
        ({"0.txt": "one", "1.jpg": JPEG[:-20], "2.jpg": ""}, "over 10% of its 10 photos"),
        ({"0.txt": "one", "1.txt": "长" * (MAX_TEXT_CHARACTERS + 1)}, "over 10% of its 2 captions .* 1.jpg"),
        ({"captions.csv": "image,caption\n0,one\nIMG_1,two\nIMG_2,three"}, "2 names such as IMG_1 match no photo"),
        ({"captions.csv": "image,caption,identity\n0,a young woman, smiling"}, "line 2, 'smiling' could be part"),
        ({"captions.csv": "image,caption"}, "captions.csv: contains no captions"),
        ({"list_attr_celeba.csv": "Image Id,Male,Young\n0.jpg,1,1"}, "each row needs a file name"),
        ({"notes.csv": 'image,caption\n0,"open'}, "notes.csv: line 2 has a stray"),
    ],
)
def test_data_loss_over_the_limit_is_an_error(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        open_and_inspect(write_files(tmp_path, TEN_PHOTOS | files))


@settings(derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))
@given(
    st.sets(
        st.tuples(
            st.sampled_from(["", "x/", "text/", "masks/"]),
            st.sampled_from(["1", "2", "1-masklabel", "readme"]),
            st.sampled_from([".png", ".md", ".csv", ".npz"]),
        ).map("".join)
    )
)
def test_every_file_is_used_or_reported(tmp_path_factory, names):
    directory = write_files(tmp_path_factory.mktemp("set"), SAMPLE_FILES | dict.fromkeys(names, JPEG))
    source, _ = open_and_inspect(directory)
    findings = source.report.findings
    left_out = {name.removeprefix(f"{directory}/").partition(":")[0] for name in findings[Cause.UNREADABLE_TABLE]}
    left_out |= {*findings[Cause.MASK], *findings[Cause.UNREAD_FILE]}
    assert left_out | set(source.decoded_ids) == names | {"a.jpg"}
    assert not left_out & set(source.decoded_ids)
