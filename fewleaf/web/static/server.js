// Talking to fewleaf. The page keeps nothing of its own: it shows the server's latest state.
export class NoAnswer extends Error {}
export let state = null;

const listeners = [];
let refreshing = Promise.resolve();

export const onState = (listener) => listeners.push(listener);

// A field whose value is an array is sent once for each element.
export async function request(method, url, fields) {
  const body = fields && (fields.photo ? new FormData() : new URLSearchParams());
  for (const [key, values] of Object.entries(fields ?? {}))
    for (const value of [values].flat()) body.append(key, value);
  const reply = await fetch(url, { method, body }).catch(() => {
    throw new NoAnswer("fewleaf does not answer. Start it again, and this page carries on.");
  });
  const answer = await reply.json().catch(() => ({ error: `fewleaf failed: ${reply.statusText}` }));
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

// One at a time, so that an older state never replaces a newer.
export function refresh() {
  const load = async () => {
    const latest = await request("GET", `/state?seen=${state?.version}`);
    if (!latest.version) return;
    state = latest;
    for (const listener of listeners) listener();
  };
  return (refreshing = refreshing.then(load, load));
}
