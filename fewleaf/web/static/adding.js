// Photos and folders that are dropped or picked: where do they go?
import { choose } from "./dialogs.js";
import { $, byName, photos } from "./dom.js";
import { complain, toast } from "./notices.js";
import { request } from "./server.js";
import { upload } from "./uploads.js";

const classAt = (element) => element.closest?.(".class")?.dataset.key ?? "";

// `label` is the class that they were dropped on, if any.
async function add(files, label) {
  const found = await request("POST", "/names", { name: files.map((each) => each.name) });
  const ignored = found.ignored.length ? `Left out, as not photos: ${found.ignored.join(", ")}.` : "";
  if (!found.photos.length) return complain(`There are no photos in that. ${ignored}`);
  const choices = choicesFor(found, label);
  const title = `${photos(found.photos.length)} in folders`;
  const choice = choices.length > 1 ? await choose(title, ignored, choices) : choices[0];
  if (!choice) return;
  if (ignored && choices.length === 1) toast(ignored);
  location.hash = choice.labels.some(Boolean) ? "teach" : "review";
  await upload(found.photos.map((at, n) => ({ ...files[at], label: choice.labels[n], group: found.groups[n] })));
}

function choicesFor({ photos: chosen, readings }, label) {
  const teaching = location.hash !== "#review";
  const plain = {
    title: label ? `Teach them all as ${label}` : "Add them all to the review list",
    detail: label ? "" : "The folders' names are kept, and are not taken for classes.",
    labels: chosen.map(() => label),
  };
  const fewest = teaching && !label ? 1 : 2; // one folder, dropped among the classes, may be a new class
  const byFolder = readings.map(asChoice).filter((choice) => choice.classes >= fewest);
  return teaching ? [...byFolder, plain] : [plain, ...byFolder];
}

function asChoice(labels) {
  const counts = new Map();
  for (const label of labels) counts.set(label, 1 + (counts.get(label) ?? 0));
  const named = [...counts].filter(([label]) => label).map(([label, count]) => `${label} (${count})`);
  const rest = counts.has("") ? `. ${photos(counts.get(""))} for the review list.` : "";
  const detail = `${named.slice(0, 8).join(", ")}${named.length > 8 ? ", …" : ""}${rest}`;
  return {
    title: `Teach ${named.length} ${named.length > 1 ? "classes" : "class"}`,
    detail,
    labels,
    classes: named.length,
  };
}

async function filesUnder(entry) {
  const answer = (object, method) => new Promise((resolve, reject) => object[method](resolve, reject));
  const name = entry.fullPath.slice(1);
  try {
    if (entry.isFile) return [{ name, file: await answer(entry, "file") }];
    const [reader, inside] = [entry.createReader(), []];
    for (let some; (some = await answer(reader, "readEntries")).length;) inside.push(...some); // 100 at a time
    return (await Promise.all(inside.map(filesUnder))).flat();
  } catch (error) {
    complain(`${name}: ${error.message}`);
    return [];
  }
}

const named = (file) => ({ file, name: file.webkitRelativePath || file.name });

async function take(found, label) {
  const files = (await Promise.all(found)).flat().sort(byName);
  await add(files, label).catch((error) => complain(`Not added: ${error.message}`));
}

function highlight(target) {
  $(".over")?.classList.remove("over");
  if (target) (target.closest?.(".class") ?? $("main:not([hidden])")).classList.add("over");
}

document.ondragstart = (event) => event.preventDefault(); // a thumbnail must not come back as a new photo
document.ondragleave = () => highlight(null);
document.ondragover = (event) => {
  event.preventDefault();
  highlight(event.target);
};
document.ondrop = (event) => {
  event.preventDefault();
  highlight(null);
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  const read = (item, entry = item.webkitGetAsEntry()) =>
    entry?.isDirectory ? filesUnder(entry) : named(item.getAsFile());
  if (items.length)
    take(
      items.map((item) => read(item)),
      classAt(event.target),
    );
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-pick]");
  if (!button) return;
  const [input, label] = [$(`#pick-${button.dataset.pick}`), classAt(button)];
  input.onchange = () => take([...input.files].map(named), label);
  input.value = "";
  input.click();
});
