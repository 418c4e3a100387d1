"use strict";

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;
let output;
let turn = Promise.resolve();

async function stop() {
  const running = client;
  client = undefined;
  if (running?.isRunning()) await running.stop();
}

async function start() {
  const settings = vscode.workspace.getConfiguration("asynclint");
  const command = settings.get("path");
  client = new LanguageClient(
    "asynclint",
    { command, args: ["lsp", ...settings.get("arguments")] },
    {
      documentSelector: [
        { language: "mlir", scheme: "file", pattern: "**/*.mlir" }, // LLVM's extension adds bytecode
        { language: "mlir", scheme: "untitled" },
        { language: "llvm", scheme: "file" },
        { pattern: "**/*.{s,amdgcn,rocmasm}", scheme: "file" }, // other extensions own the language of `.s`
      ],
      outputChannel: output,
    },
  );
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(
      `"${command} lsp" did not start. Install asynclint, or check asynclint.path and asynclint.arguments.`,
    );
  }
}

// One at a time, so that quick changes of the settings leave one server.
function restart() {
  turn = turn.then(stop).then(start, start);
  return turn;
}

exports.activate = (context) => {
  output = vscode.window.createOutputChannel("asynclint", { log: true });
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("asynclint.restart", restart),
    vscode.workspace.onDidChangeConfiguration((event) => event.affectsConfiguration("asynclint") && restart()),
  );
  return restart();
};

exports.deactivate = () => turn.then(stop);
