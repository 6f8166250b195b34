"""The registered model, as an MLflow model from code: a `text` column in, base64 PNG faces out."""

import base64
import io
import threading
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from t2f_core.errors import InputError
from t2f_core.gallery import build_png_metadata
from t2f_core.model import TextToFace


class ServedModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.model = TextToFace.load(context.artifacts["model"])
        self.lock = threading.Lock()  # the server calls `predict` from several threads; tokenizers are not thread-safe

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        options = {"n": 1, "seed": 0, "guidance": -1.0} | (params or {})
        n = int(options["n"])
        seed = int(options["seed"])
        texts = model_input["text"].tolist()
        try:
            with self.lock:
                images = self.model.generate(texts, n, seed, None if options["guidance"] < 0 else options["guidance"])
        except InputError as error:  # the server returns a traceback for other exception types
            raise MlflowException.invalid_parameter_value(str(error)) from error
        rows = []
        for index, image in enumerate(images):
            png = io.BytesIO()
            image.save(png, "PNG", pnginfo=build_png_metadata())
            rows.append((texts[index // n], seed + index % n, base64.b64encode(png.getvalue()).decode()))
        return pd.DataFrame(rows, columns=["text", "seed", "image"])


set_model(ServedModel())
