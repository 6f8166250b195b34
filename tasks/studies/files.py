"""A study's dvc.yaml and params.yaml: rendered from packaged templates on first use, and never overwritten."""

from t2f_core.io.files import write_text
from t2f_tasks.workspace import paths


def render_study_files(study: str, profile: str) -> dict[str, str]:
    """The content of each file of `study` by name, at the sizes of `profile`. A custom profile counts as `small`."""
    import jinja2

    from t2f_core.baselines.images.registry import IMAGE_BASELINES
    from t2f_core.baselines.pairs.registry import PAIR_BASELINES

    def select_size(demo: object, small: object, paper: object) -> object:
        return {"demo": demo, "paper": paper}.get(profile, small)

    stages = (paths.TEMPLATES / f"studies/{study}.dvc.yaml").read_text(encoding="utf-8")
    params = (paths.TEMPLATES / f"studies/{study}.params.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(params, keep_trailing_newline=True)
    return {
        "dvc.yaml": stages.replace("PAIR_BASELINES", ", ".join(PAIR_BASELINES)),
        "params.yaml": template.render(size=select_size, image_baselines=IMAGE_BASELINES),
    }


def write_study(study: str, profile: str) -> None:
    """Write the missing files of `study`, at the sizes of `profile`."""
    for name in ("dvc.yaml", "params.yaml"):
        if not (paths.STUDIES / study / name).exists():
            write_text(paths.STUDIES / study / name, render_study_files(study, profile)[name])
