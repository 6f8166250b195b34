"""The attribute labels that a caption states, and their short notation in the grammar's data files."""

from dataclasses import dataclass

AttributeLabel = tuple[str, bool]

_ATTRIBUTES_BY_ALIAS = {
    "stubble": "5_o_Clock_Shadow",
    "arched": "Arched_Eyebrows",
    "bags": "Bags_Under_Eyes",
    "bald": "Bald",
    "bangs": "Bangs",
    "lips": "Big_Lips",
    "bignose": "Big_Nose",
    "black": "Black_Hair",
    "blond": "Blond_Hair",
    "brown": "Brown_Hair",
    "bushy": "Bushy_Eyebrows",
    "fat": "Chubby",
    "chin": "Double_Chin",
    "glasses": "Eyeglasses",
    "goatee": "Goatee",
    "gray": "Gray_Hair",
    "makeup": "Heavy_Makeup",
    "cheekbones": "High_Cheekbones",
    "M": "Male",
    "open": "Mouth_Slightly_Open",
    "mustache": "Mustache",
    "narrow": "Narrow_Eyes",
    "shaven": "No_Beard",
    "oval": "Oval_Face",
    "pale": "Pale_Skin",
    "pointy": "Pointy_Nose",
    "receding": "Receding_Hairline",
    "rosy": "Rosy_Cheeks",
    "sideburns": "Sideburns",
    "smile": "Smiling",
    "straight": "Straight_Hair",
    "wavy": "Wavy_Hair",
    "earrings": "Wearing_Earrings",
    "hat": "Wearing_Hat",
    "lipstick": "Wearing_Lipstick",
    "necklace": "Wearing_Necklace",
    "tie": "Wearing_Necktie",
    "Y": "Young",
}
_NEGATED_ATTRIBUTES_BY_ALIAS = {"F": "Male", "O": "Young", "beard": "No_Beard"}

ATTRIBUTES: tuple[str, ...] = tuple(_ATTRIBUTES_BY_ALIAS.values())


@dataclass(frozen=True)
class LabeledCaption:
    """A text and the labels that it states or entails, in CelebA's names and polarity."""

    text: str
    labels: dict[str, bool]


def parse_labels(notation: str) -> tuple[AttributeLabel, ...]:
    """Parse `notation`, such as `F O glasses -smile`: a woman, not young, with glasses, not smiling."""
    labels: dict[str, bool] = {}
    for token in notation.split():
        alias = token.removeprefix("-")
        name = _ATTRIBUTES_BY_ALIAS.get(alias) or _NEGATED_ATTRIBUTES_BY_ALIAS.get(alias)
        if name is None:
            raise ValueError(f"unknown attribute {token!r} in {notation!r}")
        if name in labels:
            raise ValueError(f"{name} appears twice in {notation!r}")
        labels[name] = (alias in _ATTRIBUTES_BY_ALIAS) == (alias == token)
    return tuple(labels.items())
