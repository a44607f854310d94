"""Serves all-MiniLM-L6-v2 on loopback as OpenAI serves embeddings, to measure how well `search --ask` answers.

    pip install onnxruntime 'tokenizers>=1' huggingface_hub numpy
    python test/bench/minilm/server.py --port 8421
    taplake up --embeddings-url http://127.0.0.1:8421/v1 --embeddings-model all-MiniLM-L6-v2

It downloads the model from Hugging Face once. It takes no key, and is not meant for production.
"""

import argparse
import functools
import json
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
NAME = "all-MiniLM-L6-v2"
# Its makers cut a text at this length.
TOKENS = 256
# So many vectors are remembered, which lets a measurement be repeated without the model.
REMEMBERED = 20_000

Embed = Callable[[str], list[float]]


def load_model() -> Embed:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Requests run side by side instead.
    session = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"), options, ["CPUExecutionProvider"])

    @functools.lru_cache(REMEMBERED)
    def embed(text: str) -> list[float]:
        tokens = tokenizer.encode(text, padding=None, truncation=Truncation(TOKENS))
        inputs = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        states = session.run(None, {name: numpy.array([values], dtype=numpy.int64) for name, values in inputs.items()})[0]
        mean = states[0].mean(axis=0)
        return [float(value) for value in mean / numpy.linalg.norm(mean)]

    return embed


def texts_of(body: bytes) -> list[str]:
    """Raises ValueError for a request that the model cannot answer."""
    request = json.loads(body)
    if not isinstance(request, dict) or request.get("model") != NAME:
        raise ValueError(f"the only model is {NAME}")
    given = request.get("input")
    texts = given if isinstance(given, list) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("input is a text or a list of texts")
    return [str(text) for text in texts]


def handler_of(embed: Embed) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path != "/v1/embeddings":
                self.reply(HTTPStatus.NOT_FOUND, {"error": {"message": "the only path is /v1/embeddings"}})
                return
            try:
                texts = texts_of(body)
            except ValueError as error:
                self.reply(HTTPStatus.BAD_REQUEST, {"error": {"message": str(error)}})
                return
            data = [{"object": "embedding", "index": i, "embedding": embed(text)} for i, text in enumerate(texts)]
            self.reply(HTTPStatus.OK, {"object": "list", "model": NAME, "data": data})

        def reply(self, status: HTTPStatus, content: object) -> None:
            body = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            """Keeps the log for errors."""

    return Handler


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8421)
    with ThreadingHTTPServer(("127.0.0.1", parser.parse_args().port), handler_of(load_model())) as server:
        print(f"serving {NAME} at http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
