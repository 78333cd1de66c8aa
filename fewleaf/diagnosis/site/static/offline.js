// The site's files, kept on the device under their digests. site.json lists them, and is stored only once all of
// them are, so a broken download or a half-uploaded site leaves the earlier copy whole.

export const scope = new URL(".", import.meta.url).href;
const INDEX = `${scope}site.json`;
const TYPES = { html: "text/html", js: "text/javascript", css: "text/css", svg: "image/svg+xml" };
const EXACT = ["model.onnx", "onnxruntime.wasm"]; // hosts may add to text files, or change their line ends

const cache = await globalThis.caches?.open(`fewleaf ${scope}`).catch(() => null);
const address = (site, name) => `${scope}${name}?v=${site.files[name].sha256}`;

export const keptSite = async () => (await cache?.match(INDEX))?.json();
export const keptFile = async (site, name) => (await cache?.match(address(site, name)))?.blob();
export const newestSite = async () => JSON.parse(await (await download(`${INDEX}?v=${Date.now()}`)).text());

// Resolves to the files by name, and whether all are now kept. `report` gets the bytes done and the bytes to fetch.
export async function fetchSite(site, report) {
  const names = Object.keys(site.files).filter((name) => site.files[name].fetched);
  const files = {};
  for (const name of names) {
    const response = await cache?.match(address(site, name));
    if (response?.headers.get("Verified") === "true") files[name] = await response.blob();
  }
  const missing = names.filter((name) => !files[name]);
  const total = missing.reduce((sum, name) => sum + site.files[name].size, 0);
  let [done, isKept] = [0, Boolean(cache)];
  const keep = (key, response) => cache?.put(key, response).catch(() => (isKept = false));
  for (const name of missing) {
    const blob = await download(address(site, name), (bytes) => report((done += bytes), total));
    const verified = await matches(blob, site.files[name]);
    if (!verified && EXACT.includes(name)) throw new Error(`${name} is damaged, or is still being uploaded`);
    const headers = { "Content-Type": TYPES[name.split(".").pop()] ?? "application/octet-stream", Verified: verified };
    await keep(address(site, name), new Response((files[name] = blob), { headers }));
  }
  if (isKept) await keep(INDEX, new Response(JSON.stringify(site)));
  if (isKept) {
    const wanted = [INDEX, ...names.map((name) => address(site, name))];
    for (const request of await cache.keys()) if (!wanted.includes(request.url)) await cache.delete(request);
  }
  return { files, isKept };
}

// Resolves to whether the browser will open the kept copy with no network.
export async function serveOffline() {
  try {
    const known = await navigator.serviceWorker.getRegistration(scope);
    if (known?.scope === scope && known.active) return true;
    const { installing } = await navigator.serviceWorker.register(`${scope}sw.js`);
    while (installing && !["activated", "redundant"].includes(installing.state)) {
      await new Promise((resolve) => (installing.onstatechange = resolve));
    }
    return installing?.state !== "redundant";
  } catch {
    return false;
  }
}

async function download(url, advance = () => {}) {
  const chunks = [];
  const response = await fetch(url, { cache: "no-store" }).catch(() => Promise.reject(new Error("no connection")));
  if (!response.ok) throw new Error(`${new URL(url).pathname} gave HTTP ${response.status}`);
  for (const reader = response.body.getReader(); ; ) {
    const { done, value } = await reader.read().catch(() => Promise.reject(new Error("the connection broke")));
    if (done) return new Blob(chunks);
    chunks.push(value);
    advance(value.length);
  }
}

async function matches(blob, { size, sha256 }) {
  if (!crypto.subtle) return blob.size === size; // over plain http, where nothing is kept
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await blob.arrayBuffer()));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("") === sha256;
}
