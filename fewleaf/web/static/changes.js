// Changes reach the server in the order in which they were made, and each can be undone.
import { $ } from "./dom.js";
import { complain, toast } from "./notices.js";
import { onState, refresh, request, state } from "./server.js";

let queue = Promise.resolve();
let pending = 0;

// `fields` may be a function, which is called once the earlier changes are done.
export function change(method, url, fields) {
  count(+1);
  queue = queue.then(async () => {
    const given = fields instanceof Function ? fields() : fields;
    const done = given && (await request(method, url, given).catch((error) => complain(`Not done: ${error.message}`)));
    await refresh().catch(() => {}); // the poll reports it
    if (done?.text) announce(done);
    count(-1);
    return done;
  });
  return queue;
}

export const undo = () => change("POST", "/undo", () => state.undo && { change: state.undo.change });

export function announce({ change: key, text, is_undo: isUndo }) {
  const reverse = () => change("POST", "/undo", { change: key });
  toast(isUndo ? `Undone: ${text}` : text, key && (isUndo ? "Redo" : "Undo"), reverse);
}

function count(step) {
  pending += step;
  $("#saved").textContent = pending ? "Saving…" : `Lessons are saved in ${state.file}`;
}

onState(() => {
  Object.assign($("#undo"), { disabled: !state.undo, title: state.undo ? `Undo: ${state.undo.text}` : "" });
  count(0);
});
$("#undo").onclick = undo;
addEventListener("beforeunload", (event) => pending && event.preventDefault());
