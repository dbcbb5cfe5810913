// Runs Perfetto's trace processor, a web worker, under Node: RPC requests on stdin, replies on stdout.
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const folder = process.argv[2];
const worker = {
  console: { ...console, log: console.error },
  TextDecoder, URL, Uint8Array, crypto, performance, setTimeout,
  WorkerGlobalScope: class {},
  location: { href: "file:///" },
  XMLHttpRequest: class {
    open(_method, file) { this.response = fs.readFileSync(path.join(folder, file)); }
    send() {}
  },
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

// The worker finishes starting once the queued promises have run.
setImmediate(() => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  worker.onmessage({ data: port });
  port.onmessage({ data: fs.readFileSync(0) });
});
