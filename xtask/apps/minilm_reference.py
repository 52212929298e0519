"""all-MiniLM-L6-v2 by ONNX Runtime, in floats.

minilm_reference.py FOLDER downloads the model and its ONNX copy. With sentences after it, it prints their embeddings.
"""

import sys
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from onnxruntime import InferenceSession
from tokenizers import Tokenizer


def download(folder: Path) -> None:
    wanted = ["model.safetensors", "vocab.txt", "tokenizer.json"]
    snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=wanted, local_dir=folder)
    snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["onnx/model.onnx"], local_dir=folder)


def embed(folder: Path, sentences: list[str]) -> None:
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
    session = InferenceSession(folder / "onnx/model.onnx")
    for sentence in sentences:
        tokens = np.array([tokenizer.encode(sentence, padding=None).ids])
        inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        print(*mean / np.linalg.norm(mean))


if sys.argv[2:]:
    embed(Path(sys.argv[1]), sys.argv[2:])
else:
    download(Path(sys.argv[1]))
