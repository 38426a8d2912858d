// One instance of ingot.wasm, which is Ingot's C++ runtime behind its C API.
import { piecesOf } from "./bytes.js";
import { Gpu } from "./gpu.js";
import { Heap, Scratch } from "./heap.js";
import { kernelImports } from "./kernels.js";

/** Gives WASI's ENOSYS. */
const unsupported = () => 52;

let compiled;
async function compile() {
  const pieces = await piecesOf(new URL("ingot.wasm", import.meta.url));
  return WebAssembly.compile(await new Blob(pieces).arrayBuffer());
}

export class Runtime {
  heap = new Heap();
  gpu = new Gpu(this.heap);
  #turn = Promise.resolve();

  static async start() {
    compiled ??= compile().catch((error) => {
      compiled = undefined;
      throw error;
    });
    const code = await compiled;
    const runtime = new Runtime();
    const { heap, gpu } = runtime;
    // The runtime needs no system: it gets no files, an empty environment, and one clock.
    const system = {
      environ_sizes_get: (count, size) => (heap.words(count, 1)[0] = heap.words(size, 1)[0] = 0),
      environ_get: () => 0,
      clock_time_get(clock, precision, time) {
        heap.sizes(time, 1)[0] = BigInt(Math.round(performance.now() * 1e6));
        return 0;
      },
    };
    const imports = {
      gpu: gpu.imports(),
      kernels: kernelImports(heap),
      env: { emscripten_notify_memory_growth() {} },
      wasi_snapshot_preview1: new Proxy(system, { get: (_, name) => system[name] ?? unsupported }),
    };
    heap.exports = (await WebAssembly.instantiate(code, imports)).exports;
    heap.exports._initialize();
    return runtime;
  }

  /** Runs `work` with a Scratch, after all earlier work: a call may wait for the GPU midway. */
  inTurn(work) {
    const scratch = new Scratch(this.heap);
    const done = this.#turn.then(() => work(scratch)).finally(() => scratch.free());
    this.#turn = done.catch(() => {});
    return done;
  }

  /** Calls a function of the C API that can fail. */
  async attempt(name, ...parameters) {
    const { exports } = this.heap;
    const call = this.gpu.isOpen ? WebAssembly.promising(exports[name]) : exports[name];
    const error = await call(...parameters);
    if (error === 0) return;
    const message = this.heap.text(exports.ingot_error_message(error));
    exports.ingot_error_free(error);
    throw new Error(message);
  }
}
