"""The headers and values that caption tables use."""

import unicodedata

from t2f_core.data.formats.dataset import SPLIT_ALIASES
from t2f_core.data.readers.tables import Schema
from t2f_core.data.traits import get_display_name

LABELS = """
    5_o_Clock_Shadow Arched_Eyebrows Attractive Bags_Under_Eyes Bald Bangs Big_Lips Big_Nose Black_Hair Blond_Hair
    Blurry Brown_Hair Bushy_Eyebrows Chubby Double_Chin Eyeglasses Goatee Gray_Hair Heavy_Makeup High_Cheekbones Male
    Mouth_Slightly_Open Mustache Narrow_Eyes No_Beard Oval_Face Pale_Skin Pointy_Nose Receding_Hairline Rosy_Cheeks
    Sideburns Smiling Straight_Hair Wavy_Hair Wearing_Earrings Wearing_Hat Wearing_Lipstick Wearing_Necklace
    Wearing_Necktie Young
""".split()  # noqa: SIM905

_HEADERS = {
    "image": """
        image file_name image_path image_file image_name image_filename file_path img img_path img_name file path photo
        picture image_id img_id 图片 图像 照片 文件名 图片名 图片名称 图片文件 图片路径 文件 路径
        圖片 圖像 檔名 檔案名稱 圖片名稱
    """,
    "caption": """
        caption text captions description prompt sentence caption_zh text_zh desc txt
        描述 文本 文字 图片描述 文本描述 文字描述 中文描述 说明 提示词 圖片描述 說明
    """,
    "identity": """
        identity identity_id person_id person person_name subject_id subject individual name
        身份 人物 人物id 人物编号 人员 人员编号 姓名 人名 名字 身分 人物編號
    """,
    "split": "split partition subset 划分 劃分",
}
_ALIASES = {column: headers.split() for column, headers in _HEADERS.items()}
_ALIASES |= {label: [label, *get_display_name(label)] for label in LABELS}

TABLE_SCHEMA = Schema(
    _ALIASES,
    required=[("image",), ("caption", "identity", *LABELS)],
    text_column="caption",
    description="image and caption (or usual names for them, such as file_name and text, or 图片 and 描述)",
)
# A JSON file beside a photo describes that photo, so it needs no image column.
SIDECAR_SCHEMA = Schema(_ALIASES, text_column="caption")

LABEL_VALUES = dict.fromkeys(("1", "+1", "1.0", "true", "yes", "y", "是", "有"), True)
LABEL_VALUES |= dict.fromkeys(("-1", "−1", "0", "-1.0", "0.0", "false", "no", "n", "否", "无", "無"), False)
SPLIT_VALUES = SPLIT_ALIASES | {"0": "train", "1": "validation", "2": "test", "training": "train", "testing": "test"}
SPLIT_VALUES |= {"训练": "train", "验证": "validation", "测试": "test"}
SPLIT_VALUES |= {"训练集": "train", "验证集": "validation", "测试集": "test"}
MISSING_VALUES = frozenset({"", "-", "?", "NA", "N/A", "n/a", "NULL", "null", "None", "NaN", "nan"})
MISSING_VALUES |= {"#N/A", "#DIV/0!", "#NAME?", "#REF!", "#VALUE!"}  # a spreadsheet's errors
UNKNOWN_IDENTITIES = MISSING_VALUES | {"unknown", "Unknown", "未知", "无", "無"}


def normalize_value(text: str) -> str:
    """Return `text` in the form of the keys of LABEL_VALUES and SPLIT_VALUES."""
    return unicodedata.normalize("NFKC", text).lower()
