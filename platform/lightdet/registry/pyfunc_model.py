"""The MLflow model. MLflow stores this file itself, so loading it unpickles nothing."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from lightdet_edge import Detector

COLUMNS = {"image": "int64", "label": "object", **dict.fromkeys(("score", "x1", "y1", "x2", "y2"), "float64")}


class DetectorModel(PythonModel):
    _skip_type_hint_validation = True  # The signature checks the input. MLflow would warn users about the hints.

    def load_context(self, context: Any) -> None:
        self.detector = Detector(context.artifacts["onnx"])

    def predict(self, context: Any, model_input: Any, params: Any = None) -> Any:
        """(images, height, width, 3) uint8 RGB → a row for each detection; `image` is its place in the batch."""
        rows = [
            {"image": index, **found, **dict(zip(("x1", "y1", "x2", "y2"), found["box"], strict=True))}
            for index, pixels in enumerate(model_input)
            for found in self.detector(pixels, score=(params or {}).get("score")).to_json()
        ]
        columns = [*COLUMNS, *["polygon"] * any("polygon" in row for row in rows)]
        return pd.DataFrame(rows, columns=columns).astype(COLUMNS)


set_model(DetectorModel())
