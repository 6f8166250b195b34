"""Peak memory of reading each data format at a usual size and at ten times that: `python -m benchmarks.formats`.

Each measurement is a new process that unpacks and lists the source and decodes every photo, as `t2f init` does.
"""

import base64
import io
import json
import resource
import subprocess
import sys
import tarfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

PHOTO_COUNTS = (2_000, 20_000)


def _build_caption(index: int) -> str:
    return f"第{index}位戴眼镜的中年男人，头发花白，面带微笑"


def _encode_photo(image_format: str, size: int) -> bytes:
    from PIL import Image

    import t2f_core.data.readers.images  # noqa: F401  registers HEIF

    buffer = io.BytesIO()
    Image.effect_noise((size, size), 12).convert("RGB").save(buffer, image_format)
    return buffer.getvalue()


def _write_photos(directory: Path, count: int, suffix: str = ".jpg") -> list[str]:
    names = [f"{index:06d}{suffix}" for index in range(count)]
    (directory / names[0]).write_bytes(_encode_photo("JPEG", 256) if suffix == ".jpg" else _encode_photo("HEIF", 64))
    for name in names[1:]:
        (directory / name).hardlink_to(directory / names[0])
    return names


def _write_imagefolder(directory: Path, count: int, suffix: str = ".jpg") -> None:
    names = _write_photos(directory, count, suffix)
    records = (json.dumps({"file_name": name, "text": _build_caption(index)}) for index, name in enumerate(names))
    (directory / "metadata.jsonl").write_text("\n".join(records), encoding="utf-8")


def _write_kohya(directory: Path, count: int) -> None:
    for index, name in enumerate(_write_photos(directory, count)):
        (directory / name).with_suffix(".caption").write_text(_build_caption(index), encoding="utf-8")


def _write_workbook(directory: Path, count: int) -> None:
    import openpyxl

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append(["图片", "描述"])
    for index, name in enumerate(_write_photos(directory, count)):
        sheet.append([name, _build_caption(index)])
    workbook.save(directory / "captions.xlsx")


def _write_kaggle(directory: Path, count: int) -> None:
    header = ",".join(["image_id", *(f"label{index}" for index in range(40))])
    rows = (name + ",1,-1" * 20 for name in _write_photos(directory, count))
    (directory / "list_attr_celeba.csv").write_text("\n".join([header, *rows]), encoding="utf-8")


def _write_zip(directory: Path, count: int) -> None:
    photo = _encode_photo("JPEG", 256)
    with zipfile.ZipFile(directory / "set.zip", "w") as archive:
        for index in range(count):
            archive.writestr(f"{index}.jpg", photo)
            archive.writestr(f"{index}.txt", _build_caption(index))


def _write_webdataset(directory: Path, count: int) -> None:
    photo = _encode_photo("JPEG", 256)
    with tarfile.open(directory / "00000.tar", "w") as archive:
        for index in range(count):
            for suffix, content in (("jpg", photo), ("txt", _build_caption(index).encode()), ("json", b"{}")):
                member = tarfile.TarInfo(f"{index:09d}.{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def _write_chinese_clip(directory: Path, count: int) -> None:
    photo = base64.b64encode(_encode_photo("JPEG", 256))
    with (directory / "train_imgs.tsv").open("wb") as table:
        table.writelines(b"%d\t%s\n" % (index, photo) for index in range(count))
    records = (json.dumps({"text": _build_caption(index), "image_ids": [index]}) for index in range(count))
    (directory / "train_texts.jsonl").write_text("\n".join(records), encoding="utf-8")


_WRITERS: dict[str, Callable[[Path, int], None]] = {
    "imagefolder": _write_imagefolder,
    "heic": lambda directory, count: _write_imagefolder(directory, count, ".heic"),
    "kohya": _write_kohya,
    "xlsx": _write_workbook,
    "kaggle-celeba": _write_kaggle,
    "zip": _write_zip,
    "webdataset": _write_webdataset,
    "chinese-clip": _write_chinese_clip,
}


def _measure_source(path: str) -> None:
    from t2f_core.data.config import SourceConfig
    from t2f_core.data.sources import inspect_source, open_source

    with open_source("set", SourceConfig(path=path)) as opened:
        summary = inspect_source(opened)[0]
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{peak_bytes / 2**20:.0f} MiB, {time.process_time():.1f} CPU s ({summary})")


def _measure_formats() -> None:
    for name, write_source in _WRITERS.items():
        for count in PHOTO_COUNTS:
            with TemporaryDirectory() as directory:
                write_source(Path(directory), count)
                print(f"{name}: ", end="", flush=True)
                subprocess.run([sys.executable, "-m", "benchmarks.formats", directory], check=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        _measure_source(sys.argv[1])
    else:
        _measure_formats()
