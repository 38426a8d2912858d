// `ingot-serve` for wasm32: the protocol of wire.h, with the npm package in the given folder.
import { readSync, writeSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";

const source = (name) => import(pathToFileURL(resolve(process.argv[2], "src", name)));
const [{ load }, { Runtime }, { arrayFor }] = await Promise.all(
  ["index.js", "runtime.js", "tensors.js"].map(source),
);

const { heap } = await Runtime.start();
const types = [];
for (let name; (name = heap.exports.ingot_type_name(types.length)); ) types.push(heap.text(name));

function receive(size) {
  const bytes = new Uint8Array(size);
  for (let done = 0, count; done < size; done += count)
    if ((count = readSync(0, bytes, done, size - done)) === 0) process.exit(0);
  return bytes.buffer;
}
const receiveNumber = () => Number(new BigInt64Array(receive(8))[0]);
const receiveList = (item) => Array.from({ length: receiveNumber() }, item);

function send({ buffer, byteLength }) {
  for (let done = 0; done < byteLength; ) done += writeSync(1, new Uint8Array(buffer, done));
}
const sendNumbers = (...numbers) => send(BigInt64Array.from(numbers, BigInt));
function sendBytes(array) {
  sendNumbers(array.byteLength);
  send(array);
}

const model = await load(receive(receiveNumber()));
receiveNumber();
while (true) {
  const inputs = receiveList(() => {
    const Elements = arrayFor(types[receiveNumber()]);
    return { shape: receiveList(receiveNumber), data: new Elements(receive(receiveNumber())) };
  });
  let [error, results] = ["", []];
  try {
    results = await model.call(inputs, model.functions[0].name);
  } catch (failure) {
    error = String(failure);
  }
  sendBytes(new TextEncoder().encode(error));
  sendNumbers(results.length);
  for (const { type, shape, data } of results) {
    sendNumbers(types.indexOf(type), shape.length, ...shape);
    sendBytes(data);
  }
}
