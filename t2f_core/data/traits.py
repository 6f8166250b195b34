"""Chinese and English display names of attribute labels. No network reads them."""

from collections.abc import Sequence
from typing import NamedTuple


class DisplayName(NamedTuple):
    zh: str
    en: str


_GROUPS = {
    DisplayName("人物", "Person"): {
        "Male": DisplayName("男性", "male"),
        "Young": DisplayName("年轻", "young"),
        "Smiling": DisplayName("微笑", "smiling"),
        "Mouth_Slightly_Open": DisplayName("嘴微张", "lips parted"),
    },
    DisplayName("头发", "Hair"): {
        "Black_Hair": DisplayName("黑发", "black hair"),
        "Blond_Hair": DisplayName("金发", "blond hair"),
        "Brown_Hair": DisplayName("棕发", "brown hair"),
        "Gray_Hair": DisplayName("灰白发", "grey hair"),
        "Straight_Hair": DisplayName("直发", "straight hair"),
        "Wavy_Hair": DisplayName("卷发", "wavy hair"),
        "Bangs": DisplayName("刘海", "fringe"),
        "Receding_Hairline": DisplayName("发际线后移", "receding hairline"),
        "Bald": DisplayName("光头", "bald"),
    },
    DisplayName("胡须", "Facial hair"): {
        "No_Beard": DisplayName("没有胡子", "no beard"),
        "5_o_Clock_Shadow": DisplayName("胡茬", "stubble"),
        "Mustache": DisplayName("八字胡", "moustache"),
        "Goatee": DisplayName("山羊胡", "goatee"),
        "Sideburns": DisplayName("鬓角", "sideburns"),
    },
    DisplayName("面部", "Face"): {
        "Oval_Face": DisplayName("鹅蛋脸", "oval face"),
        "Chubby": DisplayName("胖", "chubby"),
        "Double_Chin": DisplayName("双下巴", "double chin"),
        "High_Cheekbones": DisplayName("高颧骨", "high cheekbones"),
        "Pale_Skin": DisplayName("皮肤白皙", "pale skin"),
        "Rosy_Cheeks": DisplayName("脸颊红润", "rosy cheeks"),
        "Arched_Eyebrows": DisplayName("弯眉", "arched eyebrows"),
        "Bushy_Eyebrows": DisplayName("浓眉", "bushy eyebrows"),
        "Narrow_Eyes": DisplayName("细长眼", "narrow eyes"),
        "Bags_Under_Eyes": DisplayName("眼袋", "bags under the eyes"),
        "Big_Nose": DisplayName("大鼻子", "big nose"),
        "Pointy_Nose": DisplayName("尖鼻子", "pointy nose"),
        "Big_Lips": DisplayName("厚嘴唇", "full lips"),
    },
    DisplayName("妆饰", "Worn"): {
        "Eyeglasses": DisplayName("眼镜", "glasses"),
        "Sunglasses": DisplayName("墨镜", "sunglasses"),
        "Wearing_Hat": DisplayName("帽子", "hat"),
        "Heavy_Makeup": DisplayName("浓妆", "heavy make-up"),
        "Wearing_Lipstick": DisplayName("口红", "lipstick"),
        "Wearing_Earrings": DisplayName("耳环", "earrings"),
        "Wearing_Necklace": DisplayName("项链", "necklace"),
        "Wearing_Necktie": DisplayName("领带", "tie"),
    },
}
_NAMES = {label: name for group in _GROUPS.values() for label, name in group.items()}
_OPPOSITES = {
    "Male": DisplayName("女性", "female"),
    "Young": DisplayName("年长", "older"),
    "No_Beard": DisplayName("有胡子", "beard"),
}
_NEGATIONS = {
    "Smiling": DisplayName("没有笑", "not smiling"),
    "Mouth_Slightly_Open": DisplayName("闭着嘴", "mouth closed"),
    "Sunglasses": DisplayName("透明镜片", "clear lenses"),
    "Bald": DisplayName("不是光头", "not bald"),
    "Chubby": DisplayName("不胖", "not chubby"),
    "Oval_Face": DisplayName("不是鹅蛋脸", "face not oval"),
    "Pale_Skin": DisplayName("皮肤不白", "skin not pale"),
    "Rosy_Cheeks": DisplayName("脸颊不红", "cheeks not rosy"),
    "Receding_Hairline": DisplayName("发际线不高", "hairline not receding"),
}
_OTHER = DisplayName("其他", "Other")


def get_display_name(label: str, present: bool = True) -> DisplayName:
    """Return the name of `label`, negated unless `present`. A label that is not CelebA's keeps its spelling."""
    if not present and (negation := _OPPOSITES.get(label) or _NEGATIONS.get(label)):
        return negation
    name = _NAMES.get(label, DisplayName(label, label.replace("_", " ").lower()))
    return name if present else DisplayName(f"没有{name.zh}", f"no {name.en}")


def list_display_names(traits: dict[str, bool]) -> list[DisplayName]:
    """Return the names of `traits`: the present ones before the absent ones, each in catalog order."""
    labels = [label for label in _NAMES | traits if label in traits]
    labels.sort(key=lambda label: not traits[label] and label not in _OPPOSITES)
    return [get_display_name(label, traits[label]) for label in labels]


def build_trait_catalog(labels: Sequence[str]) -> dict[DisplayName, list[DisplayName]]:
    """Return the display names of `labels`, by group."""
    groups = {title: [label for label in group if label in labels] for title, group in _GROUPS.items()}
    groups[_OTHER] = [label for label in labels if label not in _NAMES]
    groups = {title: group for title, group in groups.items() if group}
    return {title: [name for label in group for name in _list_polarity_names(label)] for title, group in groups.items()}


def _list_polarity_names(label: str) -> list[DisplayName]:
    return [get_display_name(label), _OPPOSITES[label]] if label in _OPPOSITES else [get_display_name(label)]
