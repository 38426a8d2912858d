// Loads compiled modules and calls their functions. index.d.ts describes the interface.
import { piecesOf } from "./bytes.js";
import { requestAdapter } from "./gpu.js";
import { Runtime } from "./runtime.js";
import { readSignature, readTensor, writeTensors } from "./tensors.js";

function checkDevice(device) {
  if (device !== "cpu" && device !== "webgpu")
    throw new Error(`the device '${device}' is unknown; use cpu or webgpu`);
}

function inOrder(signature, inputs) {
  const names = signature.inputs.map(({ name }) => name);
  if (Array.isArray(inputs)) {
    if (inputs.length === names.length) return inputs;
    throw new TypeError(`'${signature.name}' takes ${names.length} inputs, not ${inputs.length}`);
  }
  for (const name of Object.keys(inputs))
    if (!names.includes(name))
      throw new TypeError(`there is no input '${name}'; the inputs are: ${names.join(", ")}`);
  return names.map((name) => inputs[name]);
}

/** Each has a runtime to itself, so all of its memory goes when it does. */
class Model {
  #runtime;
  #module;
  #instance;

  constructor(runtime, module, instance) {
    [this.#runtime, this.#module, this.#instance] = [runtime, module, instance];
    const { heap } = runtime;
    this.device = heap.text(heap.exports.ingot_instance_device(instance));
    this.functions = Array.from(
      { length: heap.exports.ingot_module_function_count(module) },
      (_, i) => readSignature(heap, heap.exports.ingot_module_signature(module, i)),
    );
  }

  async call(inputs, name = "") {
    const runtime = this.#runtime;
    if (!runtime) throw new Error("the model has been disposed of");
    const { heap } = runtime;
    return runtime.inTurn(async (scratch) => {
      const found = scratch.copy(new Uint32Array(1));
      await runtime.attempt("ingot_module_find_function", this.#module, scratch.text(name), found);
      const [index] = heap.words(found, 1);
      const { inputs: ports, results } = this.functions[index];
      const given = writeTensors(heap, scratch, ports, inOrder(this.functions[index], inputs));
      const handles = scratch.copy(new Uint32Array(results.length));
      const counted = [given, ports.length, handles, results.length];
      await runtime.attempt("ingot_call", this.#instance, index, ...counted);
      return results.map(({ name }, i) => {
        const handle = heap.words(handles, results.length)[i];
        const tensor = readTensor(heap, heap.exports.ingot_result_tensor(handle));
        heap.exports.ingot_result_free(handle);
        return { name, ...tensor };
      });
    });
  }

  async seed(seed) {
    const runtime = this.#runtime;
    if (!runtime) throw new Error("the model has been disposed of");
    await runtime.inTurn(() => runtime.attempt("ingot_instance_seed", this.#instance, BigInt(seed)));
  }

  async dispose() {
    const runtime = this.#runtime;
    this.#runtime = null;
    await runtime?.inTurn(() => runtime.gpu.close());
  }
}

export async function load(source, { device = "cpu", onProgress } = {}) {
  checkDevice(device);
  const runtime = await Runtime.start();
  if (device === "webgpu") await runtime.gpu.open();
  const create = async (scratch, name, ...parameters) => {
    const handle = scratch.copy(new Uint32Array(1));
    await runtime.attempt(name, ...parameters, handle);
    return runtime.heap.words(handle, 1)[0];
  };
  try {
    const pieces = await piecesOf(source, onProgress);
    const size = pieces.reduce((sum, piece) => sum + piece.length, 0);
    const module = await runtime.inTurn((scratch) =>
      create(scratch, "ingot_module_load_memory", scratch.join(pieces), size),
    );
    const instance = await runtime.inTurn((scratch) =>
      create(scratch, "ingot_instance_create", module, scratch.text(device), 1, 0),
    );
    return new Model(runtime, module, instance);
  } catch (error) {
    runtime.gpu.close();
    throw error;
  }
}

export async function whyUnavailable(device) {
  try {
    checkDevice(device);
    if (device === "webgpu") await requestAdapter();
    await Runtime.start();
    return null;
  } catch (error) {
    if (!(error instanceof WebAssembly.CompileError)) return error.message;
    return "This browser's WebAssembly lacks SIMD or exceptions.";
  }
}
