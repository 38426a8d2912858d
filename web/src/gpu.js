// The WebGPU calls of runtime/drivers/webgpu/browser_backend.cpp, which says what each one does.

const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupStorageSize",
  "maxComputeWorkgroupSizeX",
];
const ERROR_KINDS = ["validation", "out-of-memory", "internal"];

/** Throws a sentence for the user if there is none. */
export async function requestAdapter() {
  if (!globalThis.navigator?.gpu)
    throw new Error("WebGPU is missing here. It needs a recent browser, and HTTPS or localhost.");
  if (!WebAssembly.Suspending)
    throw new Error("WebGPU needs a browser in which WebAssembly can wait for promises (JSPI).");
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("WebGPU finds no GPU here.");
  return adapter;
}

function rowsOf(words, width) {
  return Array.from({ length: words.length / width }, (_, i) => [
    ...words.subarray(i * width, (i + 1) * width),
  ]);
}

export class Gpu {
  #heap;
  #device;
  #description;
  #objects = new Map();
  #lastNumber = 0;
  #compiling = [];
  #message = "";
  /** The first failure, after which no result is trusted. */
  #fault = null;

  constructor(heap) {
    this.#heap = heap;
  }

  get isOpen() {
    return this.#device !== undefined;
  }

  async open() {
    const adapter = await requestAdapter();
    const requiredLimits = Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]]));
    this.#device = await adapter.requestDevice({ requiredLimits });
    this.#device.lost.then(({ message }) => (this.#fault ??= message || "the device was lost"));
    for (const kind of ERROR_KINDS) this.#device.pushErrorScope(kind);
    const { vendor, architecture, description } = adapter.info ?? {};
    this.#description = description || [vendor, architecture].join(" ").trim() || "WebGPU";
  }

  close() {
    this.#device?.destroy();
  }

  imports() {
    // An exception must not pass through the runtime, so it waits for the next read.
    const guarded = (work) => (...parameters) => {
      try {
        return work.apply(this, parameters);
      } catch (error) {
        this.#fault ??= error.message;
        return 0;
      }
    };
    const awaited = (work) => {
      const run = (...parameters) =>
        work.apply(this, parameters).then(
          () => true,
          (error) => ((this.#message = error.message), false),
        );
      return WebAssembly.Suspending ? new WebAssembly.Suspending(run) : run;
    };
    return {
      gpuOpen: guarded(this.#describe),
      gpuMessage: guarded(this.#copyMessage),
      gpuRelease: guarded(this.#release),
      gpuAllocate: guarded(this.#allocate),
      gpuWrite: guarded(this.#write),
      gpuRead: awaited(this.#read),
      gpuCompile: guarded(this.#compile),
      gpuAwaitCompiled: awaited(() => Promise.all(this.#compiling.splice(0))),
      gpuRecord: guarded(this.#record),
      gpuAddStep: guarded(this.#addStep),
      gpuSubmit: guarded(this.#submit),
    };
  }

  #keep(object) {
    this.#objects.set(++this.#lastNumber, object);
    return this.#lastNumber;
  }

  #release(number) {
    this.#objects.get(number)?.destroy?.();
    this.#objects.delete(number);
  }

  #describe(address) {
    const limits = LIMITS.map((name) => this.#device.limits[name]);
    limits[3] = Math.min(limits[3], limits.pop());
    new Float64Array(this.#heap.exports.memory.buffer, address, limits.length).set(limits);
    this.#message = this.#description;
    return true;
  }

  #copyMessage(address, room) {
    const bytes = new TextEncoder().encode(this.#message);
    this.#heap.bytes(address, room).set(bytes.subarray(0, room));
    return bytes.length;
  }

  #allocate(size) {
    const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
    return this.#keep(this.#device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST }));
  }

  /** Transfers move whole words. */
  #write(buffer, address, size) {
    const target = this.#objects.get(buffer);
    const whole = size - (size % 4);
    this.#device.queue.writeBuffer(target, 0, this.#heap.bytes(address, whole));
    if (whole === size) return;
    const last = new Uint8Array(4);
    last.set(this.#heap.bytes(address + whole, size - whole));
    this.#device.queue.writeBuffer(target, whole, last);
  }

  async #read(buffer, offset, address, size) {
    const device = this.#device;
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    const staging = device.createBuffer({ size: Math.ceil(size / 4) * 4, usage });
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(this.#objects.get(buffer), offset, staging, 0, staging.size);
    device.queue.submit([encoder.finish()]);
    const errors = ERROR_KINDS.map(() => device.popErrorScope());
    for (const kind of ERROR_KINDS) device.pushErrorScope(kind);
    const outcomes = await Promise.allSettled([...errors, staging.mapAsync(GPUMapMode.READ)]);
    for (const { value, reason } of outcomes) this.#fault ??= (value ?? reason)?.message ?? null;
    if (this.#fault === null)
      this.#heap.bytes(address, size).set(new Uint8Array(staging.getMappedRange(), 0, size));
    staging.destroy();
    if (this.#fault !== null) throw new Error(this.#fault);
  }

  #compile(name, code, size, buffers, count) {
    const device = this.#device;
    const entry = (binding, type) => ({
      binding,
      visibility: GPUShaderStage.COMPUTE,
      buffer: { type },
    });
    const entries = rowsOf(this.#heap.words(buffers, 2 * count), 2).map(([binding, writable]) =>
      entry(binding, writable ? "storage" : "read-only-storage"),
    );
    const kernel = {
      layout: device.createBindGroupLayout({ entries: [entry(0, "uniform"), ...entries] }),
    };
    const compiled = device.createComputePipelineAsync({
      layout: device.createPipelineLayout({ bindGroupLayouts: [kernel.layout] }),
      compute: {
        module: device.createShaderModule({ code: this.#heap.text(code, size) }),
        entryPoint: this.#heap.text(name),
      },
    });
    this.#compiling.push(compiled.then((pipeline) => (kernel.pipeline = pipeline)));
    return this.#keep(kernel);
  }

  #record(size) {
    const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
    const parameters = this.#device.createBuffer({ size, usage });
    return this.#keep({ parameters, steps: [], destroy: () => parameters.destroy() });
  }

  #addStep(recording, kernel, width, height, parameterOffset, parameterBytes, address, count) {
    const { parameters, steps } = this.#objects.get(recording);
    const entries = rowsOf(this.#heap.words(address, 4 * count), 4).map(
      ([binding, buffer, offset, size]) => ({
        binding,
        resource: { buffer: this.#objects.get(buffer), offset, size },
      }),
    );
    if (kernel === 0) return void steps.push({ copy: entries.map(({ resource }) => resource) });
    const { layout, pipeline } = this.#objects.get(kernel);
    const resource = { buffer: parameters, offset: parameterOffset, size: parameterBytes };
    entries.push({ binding: 0, resource });
    steps.push({ pipeline, group: this.#device.createBindGroup({ layout, entries }), width, height });
  }

  #submit(recording, address, size) {
    const { parameters, steps } = this.#objects.get(recording);
    if (size > 0) this.#device.queue.writeBuffer(parameters, 0, this.#heap.bytes(address, size));
    const encoder = this.#device.createCommandEncoder();
    let pass = null;
    for (const { copy, pipeline, group, width, height } of steps) {
      if (copy) {
        const [from, to] = copy;
        pass = pass?.end();
        encoder.copyBufferToBuffer(from.buffer, from.offset, to.buffer, to.offset, from.size);
      } else {
        pass ??= encoder.beginComputePass();
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, group);
        pass.dispatchWorkgroups(width, height);
      }
    }
    pass?.end();
    this.#device.queue.submit([encoder.finish()]);
  }
}
