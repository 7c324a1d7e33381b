"""Our embeddings beside sentence-transformers': how alike they are, and how quickly they come.

python -m benchmarks.embedding NAME[=COPY] ... [--requests 1000] [--reviews 256] [--tiny]

NAME is a model on the hub. COPY is a folder or a name with its ONNX file, if it has none itself.
Both sides run on one thread, and are timed in CPU seconds once they have embedded a first text.
A copy need not state the original's length, so we are given the peer's.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.environments import install
from benchmarks.results import print_table, require
from benchmarks.text import intents, reviews
from jointfit import fetch_encoder

_PACKAGES = ["sentence-transformers==6.3.0", "torch==2.13.0"]
#: Run in the peer's environment. It saves its vectors and their seconds in a folder.
_PEER = """
import json, sys, time
import numpy, torch
from sentence_transformers import SentenceTransformer

torch.set_num_threads(1)
names, samples, folder = json.load(sys.stdin)
for k, name in enumerate(names):
    model = SentenceTransformer(name, device="cpu")
    model.encode(["A first text."])
    for kind, texts in samples.items():
        started = time.process_time()
        vectors = model.encode(texts, normalize_embeddings=True)
        seconds = time.process_time() - started
        found = {"vectors": vectors, "seconds": seconds, "max_tokens": model.max_seq_length}
        numpy.savez(f"{folder}/{k}-{kind}.npz", **found)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoders", nargs="+")
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--reviews", type=int, default=256)
    parser.add_argument("--tiny", action="store_true", help="a few texts, without the peer")
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    samples = {
        kind: rows.text.drop_duplicates().sample(n, random_state=0).tolist()
        for kind, rows, n in [
            ("requests", intents(), options.requests),
            ("reviews", reviews(2000), options.reviews),
        ]
    }
    names, _, copies = zip(*(given.partition("=") for given in options.encoders), strict=True)
    if options.tiny:
        encoder = fetch_encoder(copies[0] or names[0])
        shapes = [[kind, encoder.embed(texts[:4]).shape] for kind, texts in samples.items()]
        print_table(["Texts", "Embeddings"], shapes)
        return
    python, table, cosines = install("sentence-transformers", _PACKAGES) / "python", [], []
    with tempfile.TemporaryDirectory() as saved:
        work = json.dumps([names, samples, saved])
        subprocess.run([python, "-c", _PEER], input=work, text=True, check=True)
        for k, (name, copy) in enumerate(zip(names, copies, strict=True)):
            peers = {kind: dict(np.load(Path(saved, f"{k}-{kind}.npz"))) for kind in samples}
            encoder = fetch_encoder(copy or name, max_tokens=int(peers["reviews"]["max_tokens"]))
            for kind, texts in samples.items():
                started = time.process_time()
                ours = encoder.embed(texts)
                seconds = time.process_time() - started
                cosines.append((ours * peers[kind]["vectors"]).sum(axis=1).min())
                rate, ratio = len(texts) / seconds, peers[kind]["seconds"] / seconds
                cells = f"{cosines[-1]:.6f}", f"{rate:.0f}", f"{ratio:.2f}×"
                table.append([encoder.info.name, f"{len(texts)} {kind}", *cells])
    print_table(["Encoder", "Texts", "Least cosine", "Texts a second", "÷ the peer's"], table)
    require(min(cosines) >= 0.999, "The embeddings differ from sentence-transformers'.")


if __name__ == "__main__":
    main()
