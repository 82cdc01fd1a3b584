"""Writes the folder of an encoder with random weights, as Hugging Face would save it. It needs only NumPy."""

import argparse
import json
import string
from pathlib import Path

import numpy as np

HEADS = {
    "embedding": "Model",
    "classifier": "ForSequenceClassification",
    "reranker": "ForSequenceClassification",
    "tagger": "ForTokenClassification",
}
LAYER_NAMES = {
    "bert": "encoder.layer attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
    "distilbert": "transformer.layer attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
}
SIZE_NAMES = {
    "bert": "hidden_size intermediate_size num_hidden_layers num_attention_heads",
    "distilbert": "dim hidden_dim n_layers n_heads",
}
LETTERS = string.ascii_letters + string.digits + "éßςσοδ\u0307\u1112\u1161\u11ab한中文"
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, "¿", "—", *LETTERS]
PIECES += [f"##{letter}" for letter in LETTERS] + "the The film good bad un ##able ##ing ##ab cafe café".split()


def shapes_of(args, labels):
    width, inner = args.width, 4 * args.width
    body = {
        "embeddings.word_embeddings.weight": (len(PIECES), width),
        "embeddings.position_embeddings.weight": (args.longest, width),
    }
    if args.family == "bert":
        body["embeddings.token_type_embeddings.weight"] = (2, width)
    layers, *names = LAYER_NAMES[args.family].split()
    sizes = [(width, width)] * 4 + [(width,), (inner, width), (width, inner), (width,)]
    modules = {"embeddings.LayerNorm": (width,)}
    for layer in range(args.layers):
        modules |= {f"{layers}.{layer}.{name}": size for name, size in zip(names, sizes, strict=True)}
    if args.family == "bert" and args.head != "tagger":
        modules["pooler.dense"] = (width, width)
    prefix = "" if args.head == "embedding" else f"{args.family}."
    modules = {prefix + name: size for name, size in modules.items()}
    if args.family == "distilbert" and args.head in ("classifier", "reranker"):
        modules["pre_classifier"] = (width, width)
    if args.head != "embedding":
        modules["classifier"] = (len(labels), width)
    shapes = {prefix + name: size for name, size in body.items()}
    for name, size in modules.items():
        shapes |= {f"{name}.weight": size, f"{name}.bias": size[:1]}
    return shapes


def write_tensors(path, shapes):
    random = np.random.RandomState(1)  # the one generator whose numbers NumPy promises to keep
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, shape in shapes.items():
        gain = len(shape) == 1 and name.endswith("weight")
        values = (gain + random.normal(0, shape[-1] ** -0.5, shape)).astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + len(values)]}
        data += values
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def settings_of(args, labels):
    sizes = (args.width, 4 * args.width, args.layers, args.heads)
    config = dict(zip(SIZE_NAMES[args.family].split(), sizes, strict=True)) | {
        "model_type": args.family,
        "architectures": [{"bert": "Bert", "distilbert": "DistilBert"}[args.family] + HEADS[args.head]],
        "hidden_act" if args.family == "bert" else "activation": args.activation,
        "vocab_size": len(PIECES),
        "max_position_embeddings": args.longest,
    }
    files = {
        "config.json": config,
        "tokenizer_config.json": {"do_lower_case": not args.cased, "model_max_length": args.longest},
    }
    if args.head != "embedding":
        config["id2label"] = dict(enumerate(labels))
        return files
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    return files | {
        "sentence_bert_config.json": {"max_seq_length": args.longest - 4, "do_lower_case": False},
        "1_Pooling/config.json": {"word_embedding_dimension": args.width}
        | {
            f"pooling_mode_{way}": way.split("_token")[0] in args.pooling
            for way in ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens")
        },
        "modules.json": [
            {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for i, (kind, path) in enumerate(modules.items())
        ],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--family", choices=list(LAYER_NAMES), default="bert")
    parser.add_argument("--head", choices=list(HEADS), default="embedding")
    parser.add_argument("--pooling", nargs="+", default=["mean"])
    parser.add_argument("--activation", default="gelu")
    parser.add_argument("--cased", action="store_true")
    for name, default in {"width": 8, "layers": 2, "heads": 2, "longest": 24}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    labels = ["score"] if args.head == "reranker" else ["worse", "same", "better"]
    for name, settings in settings_of(args, labels).items():
        (args.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (args.folder / name).write_text(json.dumps(settings))
    (args.folder / "vocab.txt").write_text("\n".join(PIECES) + "\n", encoding="utf-8")
    write_tensors(args.folder / "model.safetensors", shapes_of(args, labels))


if __name__ == "__main__":
    main()
