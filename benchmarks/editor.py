"""The language server, from an edit to its diagnostics, as a client in another process sees it."""

import asyncio
import sys
import time
from statistics import median

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from benchmarks.networks import EXAMPLES

EDITS, BURST = 21, 200
#: Each is a zoo network, with one piece of its text replaced.
CASES = {
    "ResNet-50": ("resnet50", "", ""),
    "DenseNet-121": ("densenet121", "", ""),
    "U-Net at 250×250, with repairs": ("unet", "=256", "=250"),
    "ResNet-50 with a stride left out, with repairs": ("resnet50", "1, stride: $stride", "1"),
    "DenseNet-121 with a padding left out, with repairs": ("densenet121", "padding: 1, b", "b"),
}


def editor(folder, only):
    yield (
        "spec",
        "edit to diagnostics, median (slowest)",
        "then hints",
        f"last of {BURST} edits at once to diagnostics",
        "of those, checked",
    )
    for title, (name, old, new) in CASES.items():
        if not only or name in only:
            text = (EXAMPLES / f"{name}.yaml").read_text("utf-8").replace(old, new)
            yield title, *asyncio.run(_measure((folder / "spec.yaml").as_uri(), text, bool(old)))


async def _measure(uri, text, is_wrong):
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
        lambda params: published.put_nowait(params)
    )
    await client.start_io(sys.executable, "-m", "convspec", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    item = types.TextDocumentItem(uri, "yaml", 0, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    assert bool((await published.get()).diagnostics) == is_wrong

    async def edit(versions):
        """Milliseconds from the last edit to its diagnostics, and how many were published."""
        for version in versions:
            change = types.TextDocumentContentChangeWholeDocument(f"{text}# {version}\n")
            document = types.VersionedTextDocumentIdentifier(version, uri)
            start = time.perf_counter()
            client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        checked = 1
        while (await published.get()).version != version:
            checked += 1
        return 1000 * (time.perf_counter() - start), checked

    edits, hints = [], []
    everything = types.Range(types.Position(0, 0), types.Position(len(text), 0))
    for version in range(1, EDITS + 1):
        edits.append((await edit([version]))[0])
        start = time.perf_counter()
        await client.text_document_inlay_hint_async(
            types.InlayHintParams(types.TextDocumentIdentifier(uri), everything)
        )
        hints.append(1000 * (time.perf_counter() - start))
    burst, checked = await edit(range(EDITS + 1, EDITS + 1 + BURST))
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return (
        f"{median(edits):.0f} ms ({max(edits):.0f})",
        f"{median(hints):.0f} ms",
        f"{burst:.0f} ms",
        checked,
    )
