"""Loading a folder with transformers' own classes."""

from pathlib import Path
from typing import Any

from khumbu.errors import UserError


def pretrained(kind: str, folder: Path) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, found = getattr(transformers, kind).from_pretrained(folder, dtype="float32", output_loading_info=True)
    for name in sorted(found["missing_keys"]):  # it would go on with random ones
        raise UserError(f"the weights in {folder} lack {name}, which its architecture calls for.")
    return model.eval()
