// Starts `trafspec lsp` for .traf files.

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

/** @type {LanguageClient | undefined} */
let client;

/** @param {vscode.ExtensionContext} context */
function activate(context) {
  const command = vscode.workspace.getConfiguration("trafspec").get("path", "trafspec");
  // An import that is not open may change on disk, as in a checkout.
  const fileEvents = vscode.workspace.createFileSystemWatcher("**/*.traf");
  context.subscriptions.push(fileEvents);
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "trafspec" }));
  const options = { documentSelector, synchronize: { fileEvents } };
  client = new LanguageClient("trafspec", "trafspec", { command, args: ["lsp"] }, options);
  return client.start();
}

function deactivate() {
  return client?.stop();
}

module.exports = { activate, deactivate };
