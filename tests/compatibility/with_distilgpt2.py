"""distilgpt2 through tinygrad: the GPU must choose the same tokens as the CPU."""

import json
from pathlib import Path

from check import finish
from huggingface_hub import hf_hub_download
from tinygrad import Tensor, nn

MODEL = "distilbert/distilgpt2"
LAYERS, HEADS = 6, 12
# In GPT-2's vocabulary, this letter stands for a space.
SPACE = "\u0120"
PROMPT = ["The", " capital", " of", " France"]
NEW_TOKENS = 4


class Model:
    def __init__(self, device: str) -> None:
        stored = nn.state.safe_load(hf_hub_download(MODEL, "model.safetensors"))
        self.weights = {name.removeprefix("transformer."): value.to(device).realize() for name, value in stored.items()}
        self.device = device

    def dense(self, x: Tensor, name: str) -> Tensor:
        return (x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]).realize()

    def norm(self, x: Tensor, name: str) -> Tensor:
        return (x.layernorm() * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]).realize()

    def next_token(self, tokens: list[int]) -> int:
        # Every step has the same length, so that kernels are compiled once. No token sees a later one.
        length = len(PROMPT) + NEW_TOKENS
        embeddings = self.weights["wte.weight"]
        padded = Tensor(tokens + [0] * (length - len(tokens)), device=self.device)
        x = (embeddings[padded] + self.weights["wpe.weight"][:length]).realize()
        for layer in (f"h.{index}" for index in range(LAYERS)):
            parts = self.dense(self.norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn").chunk(3, dim=1)
            query, key, value = (part.reshape(1, length, HEADS, -1).transpose(1, 2) for part in parts)
            attended = query.scaled_dot_product_attention(key, value, is_causal=True).transpose(1, 2)
            x = x + self.dense(attended.reshape(length, -1).contiguous(), f"{layer}.attn.c_proj")
            hidden = self.dense(self.norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc").gelu().contiguous()
            x = (x + self.dense(hidden, f"{layer}.mlp.c_proj")).realize()
        last = self.norm(x, "ln_f")[len(tokens) - 1].contiguous()
        return int((embeddings @ last).realize().argmax().item())


def complete(device: str) -> str:
    numbers = json.loads(Path(hf_hub_download(MODEL, "vocab.json")).read_text(encoding="utf-8"))
    tokens = [numbers[word.replace(" ", SPACE)] for word in PROMPT]
    model = Model(device)
    for _ in range(NEW_TOKENS):
        tokens.append(model.next_token(tokens))
    words = {number: word for word, number in numbers.items()}
    return "".join(words[token] for token in tokens).replace(SPACE, " ")


def main() -> None:
    on_gpu, on_cpu = complete("HIP"), complete("CPU")
    if on_gpu != on_cpu:
        raise SystemExit(f"FAILED: the GPU wrote {on_gpu!r}, and the CPU {on_cpu!r}")
    finish(f"distilgpt2 wrote {on_gpu!r}")


main()
