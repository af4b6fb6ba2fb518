"""The language server in real editors, set up as the manual says.

The programs are found on PATH, or in the settings CONVSPEC_NVIM and CONVSPEC_CODE_SERVER.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.browsers import chromium
from tests.pictures.pages import blocks
from tests.support import ROOT

SPEC = """\
input: [3, 25, 25]
layers:
  - conv: {name: é😀, channels: 16, kernel: 3, padding: same}
  - max_pool: 2
  - conv_transpose: {name: 😀, channels: 16, kernel: 2, stride: 2}  # back up
  - concat: {name: é, of: [é😀, previous]}
"""
HINTS = ["→ 16×25×25 · 448 params", "→ 16×12×12", "→ 16×24×24 · 1,040 params"]
MENDED_HINTS = [*HINTS[:2], "→ 16×25×25 · 1,040 params", "→ 32×25×25"]


def program(name):
    setting = f"CONVSPEC_{name.upper().replace('-', '_')}"
    found = shutil.which(os.environ.get(setting, name))
    return found or pytest.skip(f"needs `{name}` on PATH, or in {setting}")


def environment(home):
    """With this Python's `convspec` on PATH, and nothing of the user's own set-up."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("XDG_")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return kept | {"HOME": str(home), "PATH": path}


def test_neovim(tmp_path):
    (set_up,) = (code for language, code in blocks(ROOT / "docs/editors.md") if language == "lua")
    (tmp_path / "init.lua").write_text(set_up, "utf-8")
    (tmp_path / "net.yaml").write_text(SPEC, "utf-8")
    script = Path(__file__).with_name("drive_neovim.lua")
    command = [program("nvim"), "--headless", "-u", "init.lua", "net.yaml", "-S", script]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment(tmp_path), capture_output=True, timeout=900
    )
    seen = json.loads(done.stdout)
    assert "failure" not in seen, (seen, done.stderr)
    assert (seen["code"], seen["marked"]) == ("skip-size-mismatch", ["[é😀, previous]"])
    assert sorted(seen["hints_before"]) == sorted(HINTS)
    assert seen["text"] == SPEC.replace("stride: 2", "stride: 2, output_padding: 1").splitlines()
    assert sorted(seen["hints_after"]) == sorted(MENDED_HINTS)
    assert "floor((25 + 2×0 − 2) / 2) + 1 = 12" in seen["hover"]
    assert seen["jumped_to"] == 3
    assert "kernel" in seen["offered"]


@contextmanager
def vs_code(home, file, **settings):
    """A page of code-server that has the packaged extension, and shows the file."""
    server_program = program("code-server")
    command = [server_program, "--user-data-dir", home / "data", "--extensions-dir", home / "added"]
    subprocess.run(["make", "extension"], cwd=ROOT, check=True, capture_output=True)
    env = environment(home) | {"EXTENSIONS_GALLERY": "{}"}
    # conda-forge's launcher runs the first `node` on PATH, and needs the one beside it.
    env["PATH"] = f"{Path(server_program).parent}{os.pathsep}{env['PATH']}"
    package = ROOT / "editors/vscode/dist/convspec.vsix"
    subprocess.run([*command, "--install-extension", package], env=env, check=True)
    (file.parent / "tools").symlink_to(Path(sys.executable).parent)
    (file.parent / ".vscode").mkdir()
    (file.parent / ".vscode/settings.json").write_text('{"convspec.path": "tools/convspec"}')
    settings |= {
        "chat.disableAIFeatures": True,
        "extensions.autoCheckUpdates": False,
        "extensions.ignoreRecommendations": True,
        "files.autoSave": "off",
        "telemetry.telemetryLevel": "off",
        "workbench.startupEditor": "none",
    }
    (home / "data/User").mkdir(parents=True, exist_ok=True)
    (home / "data/User/settings.json").write_text(json.dumps(settings))
    command += ["--bind-addr", "127.0.0.1:0", "--auth", "none", "--disable-proxy"]
    command += ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]
    server = psutil.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
    try:
        host = next(m[0] for line in server.stdout if (m := re.search(r"127.0.0.1:\d+", line)))
        with chromium() as browser:
            page = browser.new_page(
                viewport={"width": 1400, "height": 600}, device_scale_factor=1.5
            )
            page.set_default_timeout(300_000)
            page.route(lambda url: not url.startswith(f"http://{host}/"), lambda each: each.abort())
            payload = json.dumps([["openFile", f"vscode-remote://{host}{file}"]])
            page.goto(f"http://{host}/?folder={file.parent}&payload={payload}")
            yield page
    finally:
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.communicate()


def await_hints(page, hints):
    shown = """hints => {
      const text = document.querySelector(".view-lines")?.innerText.replaceAll("\\u00a0", " ");
      return hints.every(hint => text?.includes(hint));
    }"""
    page.wait_for_function(shown, arg=hints, polling=250)


def test_the_vs_code_extension(tmp_path):
    file = tmp_path / "project/net.yaml"
    file.parent.mkdir()
    file.write_text(SPEC, "utf-8")
    with vs_code(tmp_path, file) as page:
        await_hints(page, HINTS)
        page.wait_for_selector(".squiggly-error")
        page.click(".view-line:has-text('concat')")
        page.keyboard.press("Control+Period")
        page.wait_for_selector(".action-widget :text('Use an input of 3×24×24')")
        page.keyboard.press("Enter")
        await_hints(page, ["input: [3, 24, 24]", "32×24×24"])
        page.wait_for_selector(".squiggly-error", state="detached")
