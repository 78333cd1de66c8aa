// Runs the graph off the page's thread. The first message starts it, and each later one is a photo.

import * as ort from "./onnxruntime.js";
import { openPhoto, readSquare, thumbnail } from "./pixels.js";

let site, session, scaledDecode;

async function readsRightly(check, scaled) {
  const pixels = await readSquare(await openPhoto(check), 4, "none", scaled);
  return pixels.every((value, at) => Math.abs(value - site.check[at]) <= 16);
}

async function start(given) {
  site = given.site;
  if (!(await readsRightly(given.check, false))) {
    throw new Error("it reads photos wrongly, perhaps through a setting against fingerprinting");
  }
  scaledDecode = await readsRightly(given.check, true);
  ort.env.wasm.numThreads = 1; // more would need headers that static hosts don't send
  ort.env.wasm.wasmBinary = await given.runtime.arrayBuffer();
  session = await ort.InferenceSession.create(await given.model.arrayBuffer(), { logSeverityLevel: 3 });
  return {};
}

async function diagnose(file) {
  const { size, crop, classes } = site;
  const photo = await openPhoto(file);
  try {
    const pixels = new Uint8Array(await readSquare(photo, size, crop, scaledDecode));
    const outputs = await session.run({ photos: new ort.Tensor("uint8", pixels, [1, size, size, 3]) });
    const chances = classes.map((name, at) => [name, outputs.probabilities.data[at]]);
    const labels = classes.filter((_, at) => outputs.answers.data[at]);
    const others = chances.filter(([name]) => !labels.includes(name)).sort((a, b) => b[1] - a[1]);
    return {
      labels, // none for `unknown`
      confidence: outputs.confidence.data[0],
      runnerUp: others[0]?.[0],
      chances: site.multi_label ? chances : [],
      thumbnail: await thumbnail(photo, 192),
    };
  } finally {
    photo.bitmap.close();
  }
}

onmessage = async ({ data }) => {
  const work = session ? diagnose(data) : start(data);
  postMessage(await work.catch((error) => ({ error: error.message || String(error) })));
};
