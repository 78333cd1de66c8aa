// Starts the classifier, feeds it photos one at a time, and moves to a newer export when there is one.

import { localTime, toCsv } from "./csv.js";
import { List } from "./list.js";
import { fetchSite, keptFile, keptSite, newestSite, serveOffline } from "./offline.js";
import { $, photos, showCounts, showRow, showSite, showStatus, warn } from "./view.js";

const waiting = new Map(); // row id -> file
const list = new List(draw, () => warn("list", "This browser can't keep the list. Save the CSV before you leave."));
let site, model, worker, removed;
let restingStatus = "";
let [isWorking, isPicking, isUpdating, isOutdated] = [false, false, false, false];

function draw(ids) {
  for (const id of ids) showRow(id, list.rows.get(id), { isWaiting: waiting.has(id), model });
  showCounts(list.rows);
}

const progress = (verb) => (done, total) =>
  total > 1e6 && showStatus(`${verb}: ${Math.round(done / 1e6)} of ${Math.round(total / 1e6)} MB`, done / total);

const ask = (message) =>
  new Promise((resolve) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = (event) => resolve({ error: event.message || "a script did not load" });
    worker.postMessage(message);
  });

async function start() {
  showStatus("Starting…");
  const isServed = serveOffline();
  const needed = ["model.onnx", "onnxruntime.wasm", "check.jpg"];
  site = await keptSite();
  let blobs = site ? await Promise.all(needed.map((name) => keptFile(site, name))) : [];
  let isKept = Boolean(site) && blobs.every(Boolean);
  if (!isKept) {
    showSite((site = await newestSite()));
    const fetched = await fetchSite(site, progress("Downloading"));
    [blobs, isKept] = [needed.map((name) => fetched.files[name]), fetched.isKept];
    showStatus("Starting…");
  }
  model = site.files["model.onnx"].sha256.slice(0, 8);
  showSite(site);
  draw(list.rows.keys());
  worker = new Worker("worker.js", { type: "module" });
  const { error } = await ask({ site, model: blobs[0], runtime: blobs[1], check: blobs[2] });
  if (error) {
    restingStatus = "Not ready";
    return warn("start", `This browser can't run the classifier (${error}). Update it, or try another.`);
  }
  const worksOffline = isKept && (await isServed);
  restingStatus = worksOffline ? "Ready. Works with no network." : "Ready, but only with a network.";
  const cause = isSecureContext ? "this browser is in private mode or out of space" : "its address is not https";
  if (!worksOffline) warn("offline", `This page won't open without a network, because ${cause}.`);
  $("#pickers").disabled = false;
}

async function update() {
  if (isUpdating || document.hidden || !(await keptSite())) return;
  const newest = await newestSite().catch(() => null); // no network is no news
  if (!newest || isUpdating) return;
  isUpdating = true;
  const isNewer = JSON.stringify(newest) !== JSON.stringify(site);
  try {
    const { isKept } = await fetchSite(newest, progress("Fetching a newer classifier"));
    if (!isKept) throw new Error("this device is out of space");
    isOutdated = isNewer;
    warn("update");
  } catch (error) {
    if (isNewer) warn("update", `A newer classifier could not be fetched (${error.message}). The earlier one is in use.`);
  }
  isUpdating = false;
  rest();
}

// Reloading waits until it can cost no photo and no result.
function rest() {
  if (isWorking) return;
  showStatus(restingStatus);
  if (isOutdated && !isPicking && list.isKept) location.reload();
}

async function add(files) {
  const now = new Date();
  const batch = `${now.toISOString()} ${Math.random()}`;
  const rows = files.map((file, at) => {
    const id = `${batch} ${String(at).padStart(6, "0")}`;
    waiting.set(id, file);
    return { id, name: file.name, time: localTime(now), note: $("#note").value.trim() };
  });
  list.change(rows);
  scrollTo(0, 0);
  navigator.storage?.persist?.();
  if (isWorking) return;
  isWorking = true;
  for (const [id, file] of waiting) {
    showStatus(`Diagnosing: ${photos(waiting.size)} to go`);
    const result = list.rows.has(id) && { model, ...(await ask(file)) };
    waiting.delete(id);
    if (result && list.rows.has(id)) await list.change([{ ...list.rows.get(id), ...result }]);
  }
  isWorking = false;
  rest();
}

function offerUndo(row) {
  removed = row;
  $("#removed").hidden = !row;
  $("#removed span").textContent = `Removed ${row?.name}`;
}

for (const input of [$("#take"), $("#pick")]) {
  input.onclick = () => (isPicking = true);
  input.oncancel = input.onchange = () => {
    isPicking = false;
    offerUndo();
    input.files.length ? add([...input.files]) : rest();
    input.value = ""; // so that the same photo can be picked again
  };
}
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  if (!$("#pickers").disabled) add([...event.dataTransfer.files]);
};
$("#list").onclick = ({ target, detail }) => {
  if (!target.matches("button") || detail > 1) return; // a double tap would also take the row that moves up
  const { id } = target.closest("li").dataset;
  offerUndo(list.rows.get(id));
  list.change([], [id]);
};
$("#undo").onclick = () => {
  list.change([removed]);
  offerUndo();
};
$("#clear").onclick = () => {
  if (!confirm(`Remove ${photos(list.rows.size)} from the list? This can't be undone.`)) return;
  list.change([], [...list.rows.keys()]);
  offerUndo();
};
$("#save").onclick = () => {
  const rows = [...list.rows.keys()].sort().map((id) => list.rows.get(id));
  const text = toCsv(rows.map((row) => (waiting.has(row.id) ? { ...row, error: "not diagnosed yet" } : row)));
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  const download = `leaves-${localTime(new Date()).slice(0, 16).replace(" ", "-").replace(":", "")}.csv`;
  Object.assign(document.createElement("a"), { href, download }).click();
};
$("#note").oninput = ({ target }) => history.replaceState(target.value, ""); // it outlives a reload, but not the tab

$("#note").value = history.state ?? "";
$("#dead").remove();
await list.open();
await start().catch((error) => {
  restingStatus = "Not ready";
  warn("start", `The classifier could not be fetched (${error.message}). Connect to a network, and reload this page.`);
});
rest();
ononline = document.onvisibilitychange = update; // a phone keeps a page open for weeks
update();
