"""The page's layout and controls. assets/page.js gives them their behaviour."""

import gradio as gr
from fastapi import FastAPI

from t2f_core.model import TextToFace
from t2f_flows.serve import view
from t2f_flows.serve.endpoint import FACES_PATH, FacesEndpoint
from t2f_flows.serve.form import MAX_SHOWN, Form
from t2f_flows.serve.middleware import AllowlistMiddleware

_EXAMPLES = (
    "金发的年轻女孩，在笑",
    "戴眼镜的中年男人",
    "留着胡子的黑发小伙",
    "头发花白的老爷爷，没戴眼镜",
    "a smiling woman with wavy brown hair",
)
_DEFAULT_FACE_COUNT = 8
_MAX_SLIDER_GUIDANCE = 10
_SEED_HELP = "同样的描述和种子，同一张脸。 Same words and seed, same face."
_GUIDANCE_HELP = "越高越贴近描述，变化越少。 Higher is closer to the words, and less varied."
_NO_GUIDANCE_HELP = "此模型没有引导。 This model has no guidance."
_FONTS = ("system-ui", "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC", "sans-serif")


def create_app(model: TextToFace) -> FastAPI:
    """The ASGI application of a page that draws with `model`."""
    default_form = Form(_EXAMPLES[0], 0, model.default_guidance or 0, _DEFAULT_FACE_COUNT)
    app = FastAPI(openapi_url=None)
    app.add_middleware(AllowlistMiddleware)
    app.add_route(FACES_PATH, FacesEndpoint(model, default_form).handle_request, methods=["POST"])
    return gr.mount_gradio_app(
        app,
        _build_blocks(model, default_form),
        "/",
        theme=_build_theme(),
        css=(view.ASSETS / "page.css").read_text(encoding="utf-8"),
        footer_links=[],
        show_error=False,
        enable_monitoring=False,
        mcp_server=False,
        run_history=False,
        ssr_mode=False,
    )


def _build_theme() -> gr.themes.Base:
    return gr.themes.Default(primary_hue="teal", neutral_hue="stone", font=_FONTS, font_mono=["monospace"]).set(
        block_info_text_color="*neutral_500",
        button_primary_background_fill="*primary_700",
        button_primary_background_fill_hover="*primary_800",
    )


def _build_blocks(model: TextToFace, default_form: Form) -> gr.Blocks:
    has_guidance = model.default_guidance is not None
    with gr.Blocks(title="t2f 文字生成人脸 Text to face", analytics_enabled=False) as blocks:
        _add_html(view.render_header(), "header")
        with gr.Row(elem_id="ask"):
            gr.Textbox(
                default_form.text,
                label="描述 Description",
                max_lines=6,
                min_width=240,
                interactive=True,
                elem_id="description",
            )
            gr.Button("生成 Draw", variant="primary", scale=0, min_width=150, elem_id="draw")
        with gr.Row(elem_id="examples"):
            for example in _EXAMPLES:
                gr.Button(example, size="sm", scale=0, min_width=0)
        with gr.Row(elem_id="work"):
            with gr.Column(scale=3, min_width=320):
                _add_html(view.render_output(), "output")
            with gr.Column(scale=1, min_width=270):
                gr.Number(default_form.seed, label="种子 Seed", info=_SEED_HELP, interactive=True, elem_id="seed")
                gr.Slider(
                    0,
                    max(_MAX_SLIDER_GUIDANCE, default_form.guidance),
                    default_form.guidance,
                    step=0.1,
                    label="引导强度 Guidance",
                    info=_GUIDANCE_HELP if has_guidance else _NO_GUIDANCE_HELP,
                    interactive=has_guidance,
                    buttons=[],
                    elem_id="guidance",
                )
                gr.Slider(
                    1, MAX_SHOWN, default_form.n, step=1, label="数量 Faces", interactive=True, buttons=[], elem_id="n"
                )
                gr.Button("换一批 New seeds", elem_id="redraw")
        _add_html(view.render_limits(model), "limits")
        script = (view.ASSETS / "page.js").read_text(encoding="utf-8")
        blocks.load(None, js=f"() => {{\n{script}}}")
    return blocks


def _add_html(html: str, element_id: str) -> None:
    gr.HTML(html, elem_id=element_id, js_on_load=None, apply_default_css=False)
