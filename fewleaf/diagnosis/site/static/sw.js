// Answers from the copy that offline.js keeps. It holds no version itself, so a slow download can't time it out.

const { scope } = registration;

async function kept(name) {
  const cache = await caches.open(`fewleaf ${scope}`);
  const file = (await (await cache.match(`${scope}site.json`))?.json())?.files[name];
  return file && cache.match(`${scope}${name}?v=${file.sha256}`);
}

addEventListener("install", () => skipWaiting());
addEventListener("activate", (event) => event.waitUntil(clients.claim()));
addEventListener("fetch", (event) => {
  const { request } = event;
  const url = new URL(request.url);
  const name = (url.origin + url.pathname).slice(scope.length) || "index.html";
  const isDownload = url.searchParams.has("v") && request.mode !== "navigate";
  if (request.method !== "GET" || !request.url.startsWith(scope) || isDownload) return;
  event.respondWith(kept(name).catch(() => null).then((response) => response ?? fetch(request)));
});
