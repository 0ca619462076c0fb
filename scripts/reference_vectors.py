"""Write what `transformers` makes of some pictures and texts: the tests' independent answer.

    python scripts/reference_vectors.py GIVEN.npz OUT.npz

It needs PyTorch, which the product does not, and so runs in an environment of its own.
"""

import sys

import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer


def main(given, out):
    found = {}
    for name in ("dinov2", "siglip"):
        repository, revision = map(str, given[f"{name}.source"])
        model = AutoModel.from_pretrained(repository, revision=revision).eval()
        processor = AutoImageProcessor.from_pretrained(repository, revision=revision)
        for key in (key for key in given if key.startswith(f"{name}.pictures")):
            as_given = {"do_resize": False, "do_center_crop": False, "return_tensors": "pt"}
            pixels = processor(list(given[key]), **as_given).pixel_values
            if name == "dinov2":
                result = model(pixels)
                tokens = result.last_hidden_state[:, 1:]
            else:
                result = model.vision_model(pixels, interpolate_pos_encoding=True)
                tokens = result.last_hidden_state
            found |= {f"{key}.tokens": tokens, f"{key}.summary": result.pooler_output}
    tokenizer = AutoTokenizer.from_pretrained(repository, revision=revision)
    padded = {"padding": "max_length", "max_length": 64, "truncation": True, "return_tensors": "pt"}
    numbers = tokenizer(given["texts"].tolist(), **padded).input_ids
    np.savez(out, texts=model.text_model(numbers).pooler_output, **found)


if __name__ == "__main__":
    with torch.no_grad():
        main(np.load(sys.argv[1]), sys.argv[2])
