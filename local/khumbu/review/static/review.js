// The list, the keys and the changes. A user's text only ever enters the page as text.

import * as sound from "./sound.js";

const $ = (id) => document.getElementById(id);
const NUDGE_SECONDS = 0.05;
const loaded = new Map();
const undoable = [];
let items = [], total = 0, place = 0, cut = null, view = "cuts", turn = 0, queue = Promise.resolve(), nudged = null;

function element(kind, text = "", ...children) {
  const made = document.createElement(kind);
  made.append(text, ...children);
  return made;
}

async function ask(path, options) {
  const answer = await fetch(path, options).catch(() => {
    throw new Error("local/review.py does not answer, so nothing is being saved.");
  });
  if (!answer.ok) throw new Error((await answer.json().catch(() => ({}))).error ?? `The server said ${answer.status}.`);
  return path.endsWith("/audio") ? answer.arrayBuffer() : answer.json();
}

function say(text, isError = false) {
  $("status").textContent = text;
  $("status").className = isError ? "error" : "";
}

// Keys are handled one after another, so that a quick typist's next key meets the next cut.
function inTurn(action) {
  queue = queue.then(action).catch((error) => say(error.message, true));
}

function load(row) {
  if (!loaded.has(row)) {
    const both = Promise.all([ask(`cuts/${row}`), ask(`cuts/${row}/audio`).then(sound.decode)]);
    loaded.set(row, both.then(([found, audio]) => ({ ...found, audio })));
    loaded.get(row).catch(() => loaded.delete(row));
    if (loaded.size > 8) loaded.delete(loaded.keys().next().value);
  }
  return loaded.get(row);
}

async function showOverview() {
  const found = await ask("overview");
  document.title = $("name").textContent = found.name;
  const counts = `${found.reviewed.toLocaleString()} of ${found.cuts.toLocaleString()} cuts are reviewed.`;
  $("progress").textContent = `${counts} ${found.estimate ? `${found.estimate}.` : "Review 10 or more in random order to estimate the error rate."}`;
  $("rerun").textContent = found.rerun;
  return found;
}

async function list(more = false) {
  const query = new URLSearchParams({ search: $("search").value, where: $("where").value, order: $("order").value });
  if ($("reviewed").checked) query.set("reviewed", 1);
  if (more) query.set("offset", items.filter((each) => $("reviewed").checked || !each.state).length);
  const found = await ask(`${view}?${query}`);
  items = more ? [...items, ...found[view].filter((each) => !items.some((own) => own.row === each.row))] : found[view];
  if (!more) [total, place] = [found.total, 0];
  $("total").textContent = `${total.toLocaleString()} ${view}`;
  $("list").replaceChildren(...items.map(line));
  if (view === "speakers") $("names").replaceChildren(...items.map((each) => new Option(each.name)));
  if (!more) await choose(0);
}

function line(item, at) {
  const [title, left, right] = view === "cuts"
    ? [item.text || "(no text)", item.id, item.state || (item.value == null ? "" : String(+item.value.toPrecision(4)))]
    : [item.name, `${item.cuts.toLocaleString()} cuts`, `${(item.seconds / 60).toFixed(1)} min`];
  const made = element("li", element("div", title), element("small", element("span", left), element("span", right)));
  made.className = item.state ?? "";
  made.onclick = () => inTurn(() => choose(at, true));
  return made;
}

async function choose(at, plays = false) {
  await saveNudge();
  if (view === "cuts" && at > items.length - 3 && items.length < total) await list(true);
  place = Math.max(0, Math.min(items.length - 1, at));
  $("cut").hidden = view !== "cuts" || !items.length;
  $("voice").hidden = view === "cuts" || !items.length;
  cut = null;
  if (!items.length) return;
  document.querySelector("[aria-current]")?.removeAttribute("aria-current");
  $("list").children[place].setAttribute("aria-current", "true");
  if (innerWidth > 720) $("list").children[place].scrollIntoView({ block: "nearest" });
  sound.stop();
  if (view === "speakers") {
    $("voice-name").textContent = $("new-name").value = items[place].name;
  } else {
    $("cut").hidden = true;
    showCut(await load(items[place].row));
    if (items[place + 1]) load(items[place + 1].row);
  }
  if (plays) await play();
}

function showCut(found) {
  cut = found;
  $("cut").hidden = $("words").hidden = false;
  $("text").hidden = true;
  for (const name of ["id", "state", "before", "after"]) $(name).textContent = cut[name];
  $("speaker").value = cut.speaker;
  $("replaced").textContent = cut.replaced && `It was: ${cut.replaced}`;
  const words = (cut.text || "(no text)").split(" ");
  $("words").replaceChildren(...words.flatMap((word, at) => {
    const made = element("span", word);
    const timed = cut.words[Math.floor(((at + 0.5) * cut.words.length) / words.length)];
    if (timed) [made.dataset.from, made.dataset.to] = timed.slice(1);
    return [made, " "];
  }));
  const differs = cut.heard.some(([own, other]) => own !== other);
  const marked = cut.heard.flatMap(([own, other]) => (own === other ? [own, " "] : [element("del", own), " ", element("ins", other), " "]));
  $("heard").replaceChildren(...(differs ? [element("b", "The model heard: "), ...marked] : []));
  $("fields").replaceChildren(...Object.entries(cut.fields).map(([name, value]) =>
    element("div", `${name} `, element("b", String(typeof value === "number" ? +value.toFixed(3) : value)))));
  sound.show(cut);
}

async function play(withContext = false) {
  if (view === "speakers") return items.length && sound.play(await load(items[place].rows[turn++ % items[place].rows.length]));
  if (cut) withContext ? sound.play(cut, ...cut.window) : sound.play(cut);
}

async function refresh() {
  if (view === "speakers") {
    const at = place;
    await list();
    await choose(at);
  } else {
    loaded.delete(items[place].row);
    showCut(await load(items[place].row));
    $("list").children[place].replaceWith(line(Object.assign(items[place], { text: cut.text, state: cut.state }), place));
    $("list").children[place].setAttribute("aria-current", "true");
  }
  await showOverview();
}

async function save(change, goesOn = false) {
  if (view === "cuts" ? !cut : !items.length) return;
  const whose = view === "cuts" ? { row: cut.row, seen: cut.revision, in_random_order: $("order").value === "random" } : { of_speaker: items[place].name };
  const name = view === "cuts" ? cut.id : items[place].name;
  try {
    const { key } = await ask("changes", { method: "POST", body: JSON.stringify({ ...whose, ...change }), headers: { "Content-Type": "application/json" } });
    undoable.push({ key, name, row: whose.row });
  } catch (error) {
    await refresh().catch(() => {});
    if (change.text && cut) edit(change.text); // what was typed must not be lost
    throw error;
  }
  if (view === "speakers") loaded.clear();
  await refresh();
  if (goesOn && view === "cuts") await choose(place + 1, true);
  say(`Saved: ${name}`);
}

async function undo() {
  await saveNudge();
  if (!undoable.length) return say("There is nothing to undo in this tab.");
  const { key, name, row } = undoable.pop();
  await ask(`changes/${key}`, { method: "DELETE" });
  loaded.clear();
  const at = view === "cuts" ? items.findIndex((each) => each.row === row) : -1;
  if (at >= 0) await choose(at);
  await (items.length || view === "speakers" ? refresh() : showOverview());
  say(`Undone: ${name}`);
}

// A run of key presses becomes one row.
function nudge(side, seconds) {
  if (!cut) return;
  sound.moveBorder(side, cut[side] + seconds);
  sound.play(cut, ...(side === "start" ? [cut.start, cut.start + 0.7] : [cut.end - 0.7, cut.end]));
  clearTimeout(nudged);
  nudged = setTimeout(() => inTurn(saveNudge), 700);
  say("");
}

async function saveNudge() {
  if (nudged === null) return;
  clearTimeout(nudged);
  nudged = null;
  await save({ start: cut.start, end: cut.end });
}

function edit(text = cut?.text) {
  if (view === "speakers") return $("new-name").select();
  if (!cut) return;
  $("words").hidden = true;
  Object.assign($("text"), { hidden: false, value: text }).focus();
}

function take() {
  const heard = cut?.heard.map(([, other]) => other).filter(Boolean).join(" ");
  return heard ? saveText(heard) : say("No model has heard words in this cut. local/audit_transcripts.py runs one.", true);
}

function saveText(typed) {
  const text = typed.trim().split(/\s+/).join(" ");
  if (!text) return edit(), say("A text cannot be empty. To leave the cut out, drop it.", true);
  return save(text === cut.text ? { action: "confirm" } : { text }, true);
}

async function showView(name) {
  await saveNudge();
  view = name;
  for (const each of ["cuts", "speakers"]) $(`show-${each}`).setAttribute("aria-pressed", each === view);
  for (const each of [$("where"), $("order"), $("reviewed").parentNode]) each.hidden = view !== "cuts";
  await list();
}

// Each has its keys, its label if it has a button, and whether it is for speakers too.
const ACTIONS = [
  [[" "], "Play", () => sound.stop() || play(), true],
  [["a"], "Play around it", () => play(true)],
  [["e", "Enter"], "Edit", edit, true],
  [["t"], "Take what was heard", take],
  [["c"], "Confirm", () => save({ action: "confirm" }, true)],
  [["d"], "Drop", () => save({ action: "drop" }, true), true],
  [["s"], "Speaker", () => $("speaker").select()],
  [["u"], "Undo", undo, true],
  [["k", "ArrowUp"], "Previous", () => choose(place - 1, true), true],
  [["j", "ArrowDown"], "Next", () => choose(place + 1, true), true],
  [["["], "Start earlier", () => nudge("start", -NUDGE_SECONDS)],
  [["]"], "Start later", () => nudge("start", NUDGE_SECONDS)],
  [[","], "End earlier", () => nudge("end", -NUDGE_SECONDS)],
  [["."], "End later", () => nudge("end", NUDGE_SECONDS)],
  [["/"], "Search", () => $("search").select(), true],
  [["f"], "Filter", () => $("where").select()],
  [["v"], "Other view", () => showView(view === "cuts" ? "speakers" : "cuts"), true],
];

function perform([keys, , action]) {
  inTurn(async () => {
    if (!"[],.".includes(keys[0])) await saveNudge();
    await action();
  });
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("input, textarea, select")) {
    if (key !== "Enter" && key !== "Escape") return;
    event.preventDefault();
    target.blur();
    const typed = target.value.trim();
    if (key === "Escape") return cut && showCut(cut);
    if (target.id === "text") return inTurn(() => saveText(typed));
    if (target.id === "speaker" || target.id === "new-name") return typed && inTurn(() => save({ speaker: typed }));
    return inTurn(() => (say(""), list()));
  }
  const found = ACTIONS.find(([keys, , , isForSpeakers]) => keys.includes(key) && (view === "cuts" || isForSpeakers));
  if (!found || (target.matches("button") && (key === " " || key === "Enter"))) return;
  event.preventDefault();
  perform(found);
}

function button(action) {
  const made = element("button", action[1], element("kbd", action[0][0] === " " ? "space" : action[0][0]));
  made.onclick = () => (made.blur(), perform(action));
  return made;
}

$("actions").append(...ACTIONS.map(button));
$("voice-actions").append(...ACTIONS.filter((each) => each[3]).map(button));
for (const name of ["cuts", "speakers"]) $(`show-${name}`).onclick = (event) => (event.target.blur(), inTurn(() => showView(name)));
for (const id of ["order", "reviewed"]) $(id).onchange = () => ($(id).blur(), inTurn(() => list()));
$("filters").onsubmit = (event) => event.preventDefault();
sound.listenToPointer(() => inTurn(() => save({ start: cut.start, end: cut.end })));
addEventListener("keydown", onKey);
addEventListener("beforeunload", (event) => (nudged !== null || !$("text").hidden) && event.preventDefault());

inTurn(async () => {
  const { fields, order } = await showOverview();
  const byField = fields.flatMap((name) => [new Option(`${name}, lowest first`, name), new Option(`${name}, highest first`, `-${name}`)]);
  $("order").append(new Option("in the corpus's order", ""), new Option("in random order", "random"), ...byField);
  $("order").value = order;
  await list();
});
