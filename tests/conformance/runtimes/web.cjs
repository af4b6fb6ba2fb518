// Runs job.json on onnxruntime-web, and writes results.json.
const fs = require("node:fs");
const ort = require("onnxruntime-web");

const ARRAYS = {
  bool: Uint8Array, float16: Uint16Array, float32: Float32Array, float64: Float64Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
};

function read({ file, type, dims }) {
  const { buffer } = new Uint8Array(fs.readFileSync(file));
  return new ort.Tensor(type, new ARRAYS[type](buffer), dims);
}

let written = 0;
function write({ data, type, dims }) {
  const file = `output${written++}`;
  fs.writeFileSync(file, data);
  return { file, type, dims };
}

function mapValues(object, change) {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
}

async function main() {
  const job = JSON.parse(fs.readFileSync("job.json"));
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(fs.readFileSync(job.model), {
    executionProviders: ["wasm"],
  });
  const results = [];
  for (const feeds of job.feeds) {
    results.push(mapValues(await session.run(mapValues(feeds, read)), write));
  }
  fs.writeFileSync("results.json", JSON.stringify(results));
}

main().catch((problem) => {
  console.error(String(problem));
  process.exit(1);
});
