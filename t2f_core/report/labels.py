"""Display names in English and Chinese, for mappers, metrics, stages and counts."""

from typing import Literal, NamedTuple


class Label(NamedTuple):
    en: str
    zh: str


class MetricLabel(NamedTuple):
    name: Label
    better: Literal["lower", "higher"] | None  # None: neither direction is better in itself


_MAPPERS = {"paper": Label("Paper's mapper", "论文映射器"), "flow": Label("Flow mapper", "流匹配映射器")}
_METRICS = {  # by the `metric` field of a score
    "fid": MetricLabel(Label("Realism (FID)", "真实感（FID）"), "lower"),
    "fid_low": MetricLabel(Label("Realism at low resolution (FID)", "低分辨率下的真实感（FID）"), "lower"),
    "fd": MetricLabel(Label("Fréchet distance (DINOv2)", "Fréchet 距离（DINOv2）"), "lower"),
    "precision": MetricLabel(Label("Precision", "精确率"), "higher"),
    "recall": MetricLabel(Label("Recall", "召回率"), "higher"),
    "fsd": MetricLabel(Label("Face distance (FSD)", "人脸语义距离（FSD）"), "lower"),
    "fss": MetricLabel(Label("Face similarity (FSS)", "人脸语义相似度（FSS）"), "higher"),
    "fss_rescaled": MetricLabel(Label("Face similarity, rescaled", "人脸语义相似度（归一化）"), "higher"),
    "r_precision": MetricLabel(Label("Caption retrieval", "描述检索准确率"), "higher"),
    "adherence": MetricLabel(Label("Adherence to captions", "描述符合度"), "higher"),
    "photo_adherence": MetricLabel(Label("Adherence to photo labels", "照片标签符合度"), "higher"),
    "free_form": MetricLabel(Label("Adherence to free-form text", "自由文本符合度"), "higher"),
    "face_rate": MetricLabel(Label("Face detection rate", "人脸检出率"), "higher"),
    "nearest": MetricLabel(Label("Similarity to training photos", "与训练照片的相似度"), None),
    "variety": MetricLabel(Label("Variety", "多样性"), None),
    "edit_identity": MetricLabel(Label("Edit keeps the person", "编辑后身份保持率"), "higher"),
    "edit_shown": MetricLabel(Label("Edit is visible", "编辑生效率"), "higher"),
    "leak_tone": MetricLabel(Label("Edit shifts skin tone", "编辑引起的肤色偏移"), "lower"),
    "leak_sex": MetricLabel(Label("Edit shifts sex", "编辑引起的性别偏移"), "lower"),
}
_TERMS = {
    "encode_images": Label("Attribute labeller", "属性标注器"),
    "train_text": Label("Text encoder", "文本编码器"),
    "generator": Label("Generator", "生成器"),
    "train": Label("Training", "训练集"),
    "validation": Label("Validation", "验证集"),
    "test": Label("Test", "测试集"),
    "Always yes": Label("Always yes", "恒答“是”"),
    "Frozen backbone cosine": Label("Frozen backbone cosine", "冻结骨干网络的余弦相似度"),
    "not run: too few training photos": Label("not run: too few training photos", "未运行：训练照片不足"),
    "source": Label("Captions from the source", "数据源自带的描述"),
    "grammar": Label("Captions generated from labels", "由标签生成的描述"),
    "model": Label("Model-written captions", "模型撰写的描述"),
    "photos": Label("Photos", "照片"),
    "people": Label("People", "人数"),
    "broken": Label("Broken photos, left out", "已排除的损坏照片"),
    "without_face": Label("Photos with no face found", "未检出人脸的照片"),
    "several_faces": Label("Photos with several faces", "含多张人脸的照片"),
    "photos_without_caption": Label("Photos without a caption", "没有描述的照片"),
    "captions_without_photo": Label("Source captions without a photo", "没有照片的自带描述"),
    "rows_without_photo": Label("Label rows without a photo", "没有照片的标签行"),
    "empty_captions": Label("Empty captions, left out", "已排除的空描述"),
    "long_captions": Label("Overlong captions, left out", "已排除的过长描述"),
    "captions": Label("Captions used", "使用的描述"),
}
_PROMPT_KINDS = {
    "plain": "直述",
    "colloquial": "口语",
    "literary": "书面语",
    "negation": "否定",
    "long": "长句",
    "rare": "少见属性",
    "traditional": "繁体字",
    "typed": "随手输入",
    "english": "英文",
}


def get_mapper_label(name: str) -> Label:
    return _MAPPERS.get(name, Label(name, name))


def get_metric_label(metric: str) -> MetricLabel:
    """The label of a score's `metric` field, which may name a kind of prompt, as `free_form_negation` does."""
    if metric.startswith("free_form_"):
        kind = metric.removeprefix("free_form_")
        return MetricLabel(Label(f"Free-form text: {kind}", f"自由文本：{_PROMPT_KINDS.get(kind, kind)}"), "higher")
    return _METRICS.get(metric, MetricLabel(Label(metric, metric), None))


def get_term_label(key: str) -> Label:
    """The label of the stage, split, baseline, status or count named `key`."""
    if key.startswith("train_mapper@"):
        return get_mapper_label(key.partition("@")[2])
    return _TERMS.get(key, Label(key, key))
