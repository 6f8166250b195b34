"""The errors that the readers of several formats raise."""

from t2f_core.errors import InputError
from t2f_core.io.errors import FormatError, format_short_repr

ACCEPTED_FORMATS = (
    "unconditional StyleGAN 1 or 2 as an NVlabs stylegan2-ada-pytorch pickle or state dict, an NVlabs TensorFlow "
    "pickle, a rosinality .pt file or a genforce .pth file"
)


def reject_conditional(is_conditional: bool) -> None:
    if is_conditional:
        raise FormatError("the generator is class-conditional")


def check_setting(name: str, value: object, supported: object) -> None:
    """Raise InputError unless `value`, the file's setting `name`, equals `supported`."""
    if (list(value) if isinstance(value, tuple) else value) != supported:
        raise InputError(f"its {name} is {format_short_repr(value)}, and only {supported!r} is supported")
