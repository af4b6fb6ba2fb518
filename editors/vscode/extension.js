// Starts `convspec lsp` for YAML files. The server decides which of them are specs.
"use strict";

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function start() {
  const command = vscode.workspace.getConfiguration("convspec").get("path");
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "yaml" }));
  client = new LanguageClient("convspec", { command, args: ["lsp"] }, { documentSelector });
  try {
    await client.start();
  } catch {
    const chosen = await vscode.window.showErrorMessage(
      `Cannot run "${command} lsp". Install convspec with its lsp extra, or set convspec.path.`,
      "Open the setting",
    );
    if (chosen) vscode.commands.executeCommand("workbench.action.openSettings", "convspec.path");
  }
}

async function stop() {
  if (client?.isRunning()) await client.dispose();
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("convspec.path")) stop().then(start);
    }),
  );
  start();
};
exports.deactivate = stop;
