// Sending photos, a few at a time. The server hears their names first, so it can say which never came.
import { announce } from "./changes.js";
import { $, photos } from "./dom.js";
import { complain, toast } from "./notices.js";
import { NoAnswer, onState, refresh, request, state } from "./server.js";

const RETRY_MS = 1000;
const PATIENCE_MS = 20_000; // for the next photos from another tab
const batches = [];
let stopped = false;
let awaited; // how many, when the state last came
let waiting = null; // a timer, while another tab seems to be sending

const columns = (jobs, ...fields) => Object.fromEntries(fields.map((field) => [field, jobs.map((job) => job[field])]));

// Each job has a `file`, a `name`, a `group` and a `label`, which is empty for a photo to review.
export async function upload(given) {
  const fits = ({ file }) => file.size <= state.max_upload;
  for (const job of given) if (!fits(job)) complain(`${job.name}: over the limit of ${state.max_upload / 1e6} MB`);
  const jobs = given.filter(fits);
  if (!jobs.length) return;
  await request("POST", "/awaited", columns(jobs, "name", "label"));
  if (batches.push({ jobs, sent: 0, id: String(Math.random()) }) > 1) return render();
  for (stopped = false; batches.length; batches.shift()) {
    await send(batches[0]).catch((error) => complain(error.message));
    await refresh().catch(() => {}); // the poll reports it
  }
  render();
}

async function send(batch) {
  let [taught, repeated] = [null, 0];
  while (batch.sent < batch.jobs.length && !stopped) {
    render();
    const part = nextPart(batch.jobs.slice(batch.sent, batch.sent + state.max_together));
    const done = await post(part, batch.id);
    if (!done) continue;
    batch.sent += part.length;
    done.problems.forEach(complain);
    [taught, repeated] = [done.change ? done : taught, repeated + done.repeated];
    refresh().catch(() => {}); // the poll reports it
  }
  if (taught) announce(taught);
  else if (repeated) toast(`Skipped ${photos(repeated)} that fewleaf already had`);
}

function nextPart(jobs) {
  let bytes = 0;
  return jobs.filter(({ file }) => (bytes += file.size) <= state.max_upload);
}

// Gives nothing if the server is away; a part may be sent twice without harm.
async function post(part, batch) {
  // Read first, since fetch reports a file that has gone as it does a server that has.
  const read = ({ file, name }) =>
    file.arrayBuffer().catch(() => Promise.reject(new Error(`${name} can no longer be read.`)));
  const photo = await Promise.all(part.map(async (job) => new Blob([await read(job)])));
  try {
    return await request("POST", "/photos", { ...columns(part, "name", "label", "group"), photo, batch });
  } catch (error) {
    if (!(error instanceof NoAnswer)) throw error;
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

function render() {
  const sum = (count) => batches.reduce((total, batch) => total + count(batch), 0);
  const [value, max] = [sum((batch) => batch.sent), sum((batch) => batch.jobs.length)];
  const { count, names } = state.awaited;
  if (batches.length) waiting = null;
  $("#sending").hidden = !batches.length;
  $("#sending p").textContent = `Added ${value.toLocaleString("en")} of ${photos(max)}`;
  Object.assign($("#sending progress"), { max: max || 1, value });
  $("#awaited").hidden = !count || batches.length > 0;
  $("#awaited").classList.toggle("warning", !waiting);
  $("#awaited button").hidden = Boolean(waiting);
  const advice = "Unless another tab is sending them, add the same files again. None is added twice.";
  const text = waiting ? `Waiting for ${photos(count)}` : `${photos(count)} did not arrive: ${names}. ${advice}`;
  if ($("#awaited p").textContent !== text) $("#awaited p").textContent = text;
}

onState(() => {
  if (awaited !== undefined && awaited !== state.awaited.count && !batches.length) {
    clearTimeout(waiting);
    waiting = setTimeout(() => {
      waiting = null;
      render();
    }, PATIENCE_MS);
  }
  awaited = state.awaited.count;
  render();
});
$("#sending button").onclick = () => (stopped = true);
$("#awaited button").onclick = () => request("DELETE", "/awaited").then(refresh, (error) => complain(error.message));
addEventListener("beforeunload", (event) => batches.length && event.preventDefault());
