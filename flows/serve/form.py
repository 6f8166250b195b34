"""The page's fields, validated, and the seeds that they ask for. Messages are in both of the page's languages."""

from dataclasses import dataclass
from itertools import count, islice
from typing import Self

from t2f_core.data.config import MAX_TEXT_CHARACTERS
from t2f_core.errors import InputError
from t2f_core.request import MAX_GUIDANCE
from t2f_core.text.normalise import normalise_text

MAX_SHOWN = 16
SEED_COUNT = 10**15  # JavaScript's numbers hold no more digits exactly


@dataclass(frozen=True)
class Form:
    text: str
    seed: int
    guidance: float
    n: int
    kept: frozenset[int] = frozenset()

    @classmethod
    def parse(cls, fields: object) -> Self:
        """Validate `fields`, the JSON object that the browser sent. Its keys are this class's attributes."""
        values = fields if isinstance(fields, dict) else {}
        return cls(
            _parse_text(values.get("text")),
            _parse_integer(values.get("seed"), 0, SEED_COUNT - 1, "种子", "The seed"),
            _parse_guidance(values.get("guidance")),
            _parse_integer(values.get("n"), 1, MAX_SHOWN, "数量", "The number of faces"),
            _parse_kept_seeds(values.get("kept", [])),
        )

    @property
    def seeds(self) -> list[int]:
        """Every kept seed, and others from `seed` up to make `n`. They are sorted, so keeping a face moves none."""
        candidates = (seed % SEED_COUNT for seed in count(self.seed))
        unkept = (seed for seed in candidates if seed not in self.kept)
        return sorted([*self.kept, *islice(unkept, max(0, self.n - len(self.kept)))])


def _parse_text(text: object) -> str:
    if not isinstance(text, str) or not normalise_text(text[: MAX_TEXT_CHARACTERS + 1]):
        raise InputError("请先写一句描述。 Type a description first.")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"描述最多 {MAX_TEXT_CHARACTERS} 字，现有 {len(text)} 字。 "
            f"The description has {len(text):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}."
        )
    return text.encode(errors="replace").decode()


def _parse_guidance(guidance: object) -> float:
    if not isinstance(guidance, int | float) or not 0 <= guidance <= MAX_GUIDANCE:
        raise InputError(f"引导强度须在 0 到 {MAX_GUIDANCE} 之间。 Guidance must be from 0 to {MAX_GUIDANCE}.")
    return float(guidance)


def _parse_kept_seeds(seeds: object) -> frozenset[int]:
    if not isinstance(seeds, list) or len(seeds) > MAX_SHOWN:
        raise InputError(f"保留的须是种子，最多 {MAX_SHOWN} 个。 Only seeds can be kept, {MAX_SHOWN} at most.")
    return frozenset(_parse_integer(seed, 0, SEED_COUNT - 1, "保留的种子", "A kept seed") for seed in seeds)


def _parse_integer(value: object, low: int, high: int, chinese_name: str, english_name: str) -> int:
    if not isinstance(value, int | float) or not low <= value <= high or value != int(value):
        raise InputError(
            f"{chinese_name}须是 {low} 到 {high} 的整数。 {english_name} must be a whole number from {low} to {high:,}."
        )
    return int(value)
