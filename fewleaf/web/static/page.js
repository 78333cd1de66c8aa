// Names reach the page only through textContent and attributes, so they stay text.
const $ = (selector, root = document) => root.querySelector(selector);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const fromTemplate = (id) => $(`template#${id}`).content.firstElementChild.cloneNode(true);
const exampleImage = (digest, alt) => make("img", { src: `/examples/${digest}`, alt, loading: "lazy" });

let state, queue = Promise.resolve();
let named = JSON.parse(sessionStorage.named ?? "[]"); // classes that have no photo yet

function complain(message) {
  $("#problems ul").append(make("li", { textContent: message }));
  $("#problems").hidden = false;
}

async function send(method, url, fields) {
  const body = fields && new FormData();
  for (const [key, value] of Object.entries(fields ?? {})) body.append(key, value);
  const reply = await fetch(url, { method, body }).catch(() => {
    throw new Error("fewleaf does not answer. Is it still running?");
  });
  const answer = await reply.json().catch(() => ({ error: reply.statusText }));
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

// Jobs run one by one, and one that fails doesn't stop the rest.
function work(verb, jobs) {
  queue = queue.then(async () => {
    let shown = Date.now();
    $("#working").hidden = false;
    for (const [done, [name, job]] of jobs.entries()) {
      Object.assign($("progress"), { max: jobs.length, value: done });
      $("#working span").textContent = `${verb} ${done + 1} of ${jobs.length}`;
      await job().catch((error) => complain(`${name}: ${error.message}`));
      if (Date.now() - shown > 3000) await refresh().then(() => (shown = Date.now()));
    }
    await refresh();
    $("#working").hidden = true;
  });
}

function acceptPhotos(zone, verb, url, fields = {}) {
  const upload = async (photo) => {
    if (photo.size > state.max_upload) throw new Error(`over the limit of ${state.max_upload / 1e6} MB`);
    await send("POST", url, { ...fields, name: photo.name, photo });
  };
  const take = (files) => work(verb, [...files].map((photo) => [photo.name, () => upload(photo)]));
  const input = $("input", zone);
  input.onchange = () => { take(input.files); input.value = ""; };
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => { zone.classList.remove("over"); take(event.dataTransfer.files); };
}

function classCard({ name, photos }) {
  const card = fromTemplate("class");
  $("h3", card).textContent = `${name} (${photos.length})`;
  $(".drop span", card).textContent = `Drop photos of ${name} here, or choose them`;
  $("input", card).id = `photos-${name}`;
  for (const photo of photos) {
    const onclick = () => work("Removing", [[photo.name, () => send("DELETE", `/examples/${photo.digest}`)]]);
    const remove = make("button", { textContent: "×", ariaLabel: `Remove ${photo.name}`, onclick });
    $(".pictures", card).append(make("figure", {}, exampleImage(photo.digest, photo.name), remove));
  }
  acceptPhotos(card, "Learning", "/examples", { label: name });
  return card;
}

function resultCard(result, classes, lesson) {
  const card = fromTemplate("result"), { number, path, label, confidence, runner_up: next } = result;
  if (result.error) {
    card.className = "unreadable";
    $("h3", card).textContent = "Unreadable";
    $(".detail", card).textContent = `${path}: ${result.error}`;
    $(".evidence", card).remove();
    return card;
  }
  const unknown = label === "unknown";
  card.classList.toggle("unknown", unknown);
  const remark = result.corrected ? "as you taught" : unknown ? "fits no class" : `${Math.round(100 * confidence)}%`;
  $("h3", card).textContent = `${label} · ${remark}`;
  $(".detail", card).textContent = next === null ? path : `${path} · ${unknown ? "closest" : "runner-up"}: ${next}`;
  $(".photo", card).src = `/results/${number}/photo`;
  $(".heat", card).src = `/results/${number}/heat?${lesson}`;
  for (const near of result.nearest) {
    $(".pictures", card).append(make("figure", {}, exampleImage(near.digest, ""), make("figcaption", {}, near.label)));
  }
  for (const { name } of classes) {
    const onclick = () => work("Learning", [[path, () => send("POST", `/results/${number}`, { label: name })]]);
    $(".corrections", card).append(make("button", { id: `correct-${number}-${name}`, textContent: name, onclick }));
  }
  return card;
}

function render() {
  const focused = document.activeElement.id, ready = state.classes.length > 1;
  const taught = (name) => state.classes.some((each) => each.name.toLowerCase() === name.toLowerCase());
  named = named.filter((name) => !taught(name));
  sessionStorage.named = JSON.stringify(named);
  const classes = [...state.classes, ...named.map((name) => ({ name, photos: [] }))];
  classes.sort((a, b) => a.name.localeCompare(b.name));
  $("#file").textContent = state.file;
  $("#classes").replaceChildren(...classes.map(classCard));
  $("#results").replaceChildren(...state.results.map((each) => resultCard(each, classes, state.lesson)).reverse());
  const counts = new Map();
  for (const { label } of state.results) counts.set(label ?? "unreadable", 1 + (counts.get(label ?? "unreadable") ?? 0));
  $("#counts").textContent = [...counts].map(([label, count]) => `${label}: ${count}`).join(" · ");
  $("#summary").hidden = !state.results.length;
  $("#not-ready").hidden = ready;
  $("#diagnose").hidden = $("#download-classifier").hidden = !ready;
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    state = await send("GET", "/state");
    render();
  } catch (error) {
    complain(error.message);
  }
}

$("#new-class").onsubmit = (event) => {
  event.preventDefault();
  const name = $("#class-name").value.trim().replace(/\s+/g, " ");
  if (name.toLowerCase() === "unknown") return complain("“unknown” is the answer for a photo that fits no class. Choose another name.");
  if (name && !named.includes(name)) named.push(name);
  $("#class-name").value = "";
  render();
};
$("#clear").onclick = () => confirm("Clear the diagnoses? What you taught stays.") && work("Clearing", [["The list", () => send("DELETE", "/results")]]);
$("#problems button").onclick = () => { $("#problems ul").replaceChildren(); $("#problems").hidden = true; };
// A photo dropped beside a target would otherwise replace the page.
for (const kind of ["dragover", "drop"]) document.addEventListener(kind, (event) => event.preventDefault());
acceptPhotos($("#diagnose .drop"), "Diagnosing", "/results");
await refresh();
