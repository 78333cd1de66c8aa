// The list as `fewleaf predict --csv` writes it, with three more columns.

const FORMULA = /(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/g; // Excel also starts a cell at ";" in many locales
export const UNFINISHED = "the page was closed before this photo's turn; pick it again";

// As 2027-01-04 13:05:09, in this device's time zone.
export function localTime(date) {
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}

export function toCsv(rows) {
  const classes = [...new Set(rows.flatMap((row) => (row.chances ?? []).map(([name]) => name)))];
  const header = ["path", "label", "confidence", "runner_up", "error", ...classes.map((name) => `p_${name}`)];
  const lines = rows.map((row) => {
    const chances = new Map(row.chances);
    return [
      row.name.search(FORMULA) === 0 ? `./${row.name}` : row.name,
      row.labels && (row.labels.join(";") || "unknown"),
      row.confidence,
      row.runnerUp,
      row.labels ? "" : (row.error ?? UNFINISHED),
      ...classes.map((name) => chances.get(name)),
      row.time,
      row.note,
      row.model && `model-${row.model}`,
    ];
  });
  const text = [[...header, "time", "note", "classifier"], ...lines].map((line) => `${line.map(cell)}\r\n`).join("");
  return /[^\0-\x7f]/.test(text) ? `\ufeff${text}` : text; // Excel needs the mark to read UTF-8
}

function cell(value) {
  const text = typeof value === "number" ? value.toFixed(4) : (value ?? "").replace(FORMULA, "$1'");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
