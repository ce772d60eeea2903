// The thread pool, a worker, children, signals and a loopback server in node.
const child = require("child_process");
const events = require("events");
const fs = require("fs");
const net = require("net");
const { Worker } = require("worker_threads");

async function main() {
  console.log(Object.entries(process.env).sort(), child.execSync("ls /proc/self/fd").toString());
  await fs.promises.readFile("missing").catch((error) => console.log(error.code));
  const worker = new Worker("require('worker_threads').parentPort.postMessage(6 * 7)", { eval: true });
  console.log(await events.once(worker, "message"));

  const sleeper = child.spawn("cat");
  sleeper.stdin.write("awake");
  console.log((await events.once(sleeper.stdout, "data")).toString());
  const signalled = events.once(process, "SIGUSR2");
  process.kill(process.pid, "SIGUSR2");
  console.log((await signalled)[0]);
  sleeper.kill("SIGINT");
  console.log(await events.once(sleeper, "exit"));

  const server = net.createServer((peer) => peer.end("from the server")).listen(0, "127.0.0.1");
  await events.once(server, "listening");
  const { port } = server.address();
  await fs.promises.writeFile("result", (await events.once(net.connect(port, "127.0.0.1"), "data"))[0]);
  server.close();
  console.log((await events.once(net.connect(port, "127.0.0.1"), "error"))[0].code);

  // An access out of bounds is caught by a handler for SIGSEGV: (func (drop (i32.load (i32.const -1)))).
  const wasm = "0061736d010000000104016000000302010005030100010705010166" + "00000a0a010800417f2802001a0b";
  const { instance } = await WebAssembly.instantiate(Buffer.from(wasm, "hex"));
  try {
    instance.exports.f();
  } catch (error) {
    console.log(error.message);
  }
  process.exitCode = 4;
}
main();
