"""A named model of pictures, which transformers runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from skhet._exceptions import ModelUnavailableError, install_hint

if TYPE_CHECKING:
    from PIL.Image import Image as PILImage


class TransformersImageModel:
    """Gives a model's own vector of a picture, after its own preprocessing."""

    def __init__(self, name: str, revision: str | None) -> None:
        try:
            import torch
            from transformers import AutoModel

            # The name at the top of the package may demand torchvision.
            from transformers.models.auto.image_processing_auto import (
                AutoImageProcessor,
            )
        except ImportError as error:
            raise ImportError(
                f"image_encoder={name!r} needs transformers and torch. "
                f'{install_hint("encoder")}. Or use encoder="auto" without an '
                "image_encoder, which needs neither."
            ) from error
        options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        try:
            self._processor = AutoImageProcessor.from_pretrained(name, **options)
            model, report = AutoModel.from_pretrained(
                name, output_loading_info=True, **options
            )
        except (OSError, ValueError) as error:
            raise ModelUnavailableError(
                f"image_encoder: cannot load {name!r}. Check the name and the "
                "connection, or give the folder of a model of pictures, with its "
                f"preprocessor_config.json. The cause: {error}"
            ) from error
        absent = [key for key in report["missing_keys"] if "mask_token" not in key]
        # A classifier's file has no pooler, and transformers makes up a random one.
        self._has_pooler = not any("pooler" in key for key in absent)
        absent = [key for key in absent if "pooler" not in key]
        if absent:
            raise ValueError(
                f"image_encoder: {name!r} lacks weights that its architecture needs, "
                f"such as {sorted(absent)[:3]}. Give a complete model."
            )
        self._model = model.float().to("cuda" if torch.cuda.is_available() else "cpu")
        self.revision: str | None = None
        if not Path(name).is_dir():
            self.revision = revision or _cached_revision(name)

    def encode(self, images: list["PILImage"]) -> np.ndarray:
        """Read one picture at a time, as a processor may pad those of a batch."""
        return np.array([self._vector(image) for image in images])

    def _vector(self, image: "PILImage") -> np.ndarray:
        import torch

        inputs = self._processor(
            images=image, return_tensors="pt", input_data_format="channels_last"
        )
        # A model of both texts and pictures, such as CLIP, has a method for each.
        run = getattr(self._model, "get_image_features", self._model)
        with torch.inference_mode():
            output = run(**inputs.to(self._model.device))
        if isinstance(output, torch.Tensor):
            vector = output
        elif not self._has_pooler:
            vector = output.last_hidden_state[:, 0]  # the class token
        elif getattr(output, "pooler_output", None) is not None:
            vector = output.pooler_output
        elif output.last_hidden_state.ndim == 4:
            vector = output.last_hidden_state.mean(dim=(2, 3))
        else:
            vector = output.last_hidden_state.mean(dim=1)
        return vector.flatten().cpu().numpy()


def _cached_revision(name: str) -> str | None:
    """Return the commit that the name was just loaded from."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(name, "config.json")
    return Path(path).parent.name if isinstance(path, str) else None
