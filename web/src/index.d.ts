/** `cpu` is WebAssembly with SIMD, on the calling thread. */
export type Device = "cpu" | "webgpu";

/** The array that holds each type. Other types are held as their bits, in whole bytes. */
export interface Arrays {
  i1: Uint8Array;
  i8: Int8Array;
  i16: Int16Array;
  i32: Int32Array;
  i64: BigInt64Array;
  ui8: Uint8Array;
  ui16: Uint16Array;
  ui32: Uint32Array;
  ui64: BigUint64Array;
  f16: Uint16Array;
  bf16: Uint16Array;
  f32: Float32Array;
  f64: Float64Array;
  cf64: Float32Array;
  cf128: Float64Array;
}
export type Elements = Arrays[keyof Arrays];

/** Dense and row-major. As an input, it has the type that the function asks for. */
export interface Tensor {
  shape: readonly number[];
  data: Elements;
}
export interface Result extends Tensor {
  name: string;
  type: string;
}

export interface Port {
  name: string;
  type: string;
  /** A size that is only known in a call is given by its name. */
  shape: readonly (number | string)[];
}
export interface Signature {
  name: string;
  inputs: readonly Port[];
  results: readonly Port[];
}

export interface Model {
  readonly functions: readonly Signature[];
  /** Describes the device, for people. */
  readonly device: string;
  /** Takes inputs in order or by name. With no `name` it calls the only function, or else `main`. */
  call(inputs: readonly Tensor[] | Record<string, Tensor>, name?: string): Promise<Result[]>;
  /** Restarts the model's random ops, after the calls that were made before. Fails if it has none. */
  seed(seed: number | bigint): Promise<void>;
  /** Frees the model's memory, after the calls that were made before. */
  dispose(): Promise<void>;
}

export interface LoadOptions {
  device?: Device;
  /** Hears of the download. `total` is 0 when the server does not say. */
  onProgress?: (loaded: number, total: number) => void;
}

/** A string is a URL, and in Node also a path. */
export function load(
  source: string | URL | Response | Blob | ArrayBuffer | Uint8Array,
  options?: LoadOptions,
): Promise<Model>;

/** Null if the device can be used here, and otherwise a sentence for the user. */
export function whyUnavailable(device: Device): Promise<string | null>;
