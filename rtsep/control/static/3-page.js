// Text from the server only ever goes into textContent.
const $ = id => document.getElementById(id);
const make = (tag, properties = {}, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const MAIN_CONTROLS = ["method", "max_attenuation_db", "width_deg", "volume_db"];
const UNITS = { _db: " dB", _deg: "°", _hz: " Hz", _ms: " ms", _s: " s" };
const inputs = new Map();
let socket, about, state, speaker, noticeTimer, attenuationBefore = null, loudestDb = -60;

const send = (verb, argument) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify({ [verb]: argument }));
const press = (button, on) => button.setAttribute("aria-pressed", Boolean(on));
const steer = degrees => send("set", { azimuth_deg: Math.round(degrees + state.settings.yaw_deg + 720) % 360, lock_on: false });

function notify(text, seconds = 6) {
  $("notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("notice").textContent = ""), 1000 * seconds);
}

function addControl(name, control) {
  const suffix = Object.keys(UNITS).find(each => name.endsWith(each)) ?? "";
  const words = name.slice(0, name.length - suffix.length).replaceAll("_", " "), shown = make("output");
  const input = control.kind === "choice" ? make("select", {}, ...control.choices.map(choice => make("option", {}, choice)))
    : control.kind === "flag" ? make("input", { type: "checkbox" })
    : make("input", { type: "range", min: control.low, max: control.high, step: about.parameters.includes(name) ? "any" : control.high - control.low > 1 ? 1 : 0.05 });
  const property = control.kind === "flag" ? "checked" : "value";
  let touched = 0;
  input.id = name;
  input.oninput = () => { touched = Date.now(); send("set", { [name]: input[property] }); };
  inputs.set(name, value => {
    if (Date.now() - touched > 500 && String(input[property]) !== String(value)) input[property] = value;
    if (control.kind === "number") shown.textContent = `${+value.toFixed(2)}${UNITS[suffix] ?? ""}`;
  });
  const label = make("label", { title: control.help, htmlFor: name }, words[0].toUpperCase() + words.slice(1), ...(control.kind === "number" ? [shown] : []), input);
  $([...MAIN_CONTROLS, ...about.parameters].includes(name) ? "controls" : "more").append(label);
}

function introduce(introduction) {
  about = introduction;
  inputs.clear();
  for (const id of ["controls", "more"]) $(id).replaceChildren();
  for (const name of new Set([...MAIN_CONTROLS, ...Object.keys(about.controls)])) {
    const control = about.controls[name];
    if (["number", "choice", "flag"].includes(control.kind) && !["azimuth_deg", "follow"].includes(name)) addControl(name, control);
  }
  $("levels").replaceChildren(...about.channels.map(() => make("div", {}, make("span"), make("meter", { min: -80, max: 0, high: -3, optimum: -40 }))));
  $("axes").textContent = `The last 10 seconds, from 0 to ${Math.round(about.top_hz / 1000)} kHz`;
  $("listen").hidden = !about.audible;
}

function showTalkers() {
  const buttons = new Map([...$("talkers").children].map(button => [Number(button.value), button]));
  for (const talker of state.talkers.toSorted((a, b) => a.number - b.number)) {
    const button = buttons.get(talker.number) ?? $("talkers").appendChild(make("button", { value: talker.number, onclick: () => send("pick", talker.number) }));
    const text = `Talker ${talker.number} at ${Math.round(talker.azimuth_deg)}°`;
    if (button.textContent !== text) button.textContent = text;
    press(button, isKept(talker, state));
    buttons.delete(talker.number);
  }
  buttons.forEach(button => button.remove());
}

function show(latest) {
  state = latest;
  $("source").textContent = `${state.source} · ${about.array}${state.has_echo ? " · cancelling echo" : ""}`;
  $("delay").textContent = `${state.delay_ms.toFixed(1)} ms`;
  $("load").textContent = `${(100 * state.load).toFixed(1)}%`;
  $("dropouts").textContent = state.dropouts ?? "–";
  inputs.forEach((update, name) => name in state.settings && update(state.settings[name]));
  press($("everyone"), keepsEveryone(state));
  press($("follow"), state.settings.azimuth_deg === null && state.settings.follow);
  press($("compare"), state.settings.max_attenuation_db === 0);
  press($("record"), state.recording);
  if (state.recording) notify(`Recording to ${state.recording}`, 1);
  [...$("levels").children].forEach((cell, mic) => {
    cell.firstChild.textContent = `Channel ${about.channels[mic]}${state.faults[mic] ? `: ${state.faults[mic]}` : ""}`;
    cell.className = state.faults[mic] ? "faulty" : "";
    cell.lastChild.value = state.levels[mic];
  });
  loudestDb = Math.max(loudestDb - 0.02, ...state.before);
  for (const name of ["before", "after"]) pushColumn($(name), state[name].map(level => 1 + (level - loudestDb) / 65), HEAT);
  pushColumn($("mask"), state.after.map((level, bin) => 10 ** ((level - state.before[bin]) / 30)), GREEN);
  showTalkers();
  $("radar").setAttribute("aria-valuenow", Math.round(state.sector_deg ?? 0));
  drawRadar($("radar"), about, state);
}

function download(text) {
  const link = make("a", { href: URL.createObjectURL(new Blob([text], { type: "text/yaml" })), download: "rtsep-config.yaml" });
  link.click();
  URL.revokeObjectURL(link.href);
}

function connect() {
  const handlers = { introduction: introduce, state: show, config: download, error: notify };
  socket = Object.assign(new WebSocket(`ws://${location.host}/socket${location.search}`), { binaryType: "arraybuffer" });
  socket.onmessage = ({ data }) => {
    if (typeof data !== "string") return speaker?.play(data);
    for (const [kind, content] of Object.entries(JSON.parse(data))) handlers[kind](content);
  };
  socket.onclose = () => { notify("rtsep is not running. Trying again…", 2); setTimeout(connect, 1000); };
}

function point(event, pressed) {
  const box = $("radar").getBoundingClientRect();
  const x = 2 * (event.clientX - box.left) / box.width - 1, y = 1 - 2 * (event.clientY - box.top) / box.height;
  const degrees = Math.atan2(y, x) * 180 / Math.PI;
  const talker = state.talkers.find(each => Math.abs(turn(each.azimuth_deg, degrees)) < 10);
  if (pressed && talker) send("pick", talker.number);
  else if (pressed || !talker) steer(degrees);
}

$("radar").onpointerdown = event => { $("radar").setPointerCapture(event.pointerId); point(event, true); };
$("radar").onpointermove = event => event.buttons && point(event, false);
for (const id of ["everyone", "follow"]) $(id).onclick = () => send("set", { azimuth_deg: null, lock_on: false, follow: id === "follow" });
$("record").onclick = () => send("record", !state.recording);
$("save").onclick = () => send("save", true);
$("compare").onclick = () => {  // no attenuation is the raw microphone, at the same delay, while the method keeps adapting
  const raw = state.settings.max_attenuation_db === 0;
  send("set", { max_attenuation_db: raw ? attenuationBefore : 0 });
  if (!raw) attenuationBefore = state.settings.max_attenuation_db;
};
$("listen").onclick = () => {
  speaker?.context.close();
  speaker = speaker ? undefined : new Speaker(about.rate_hz, about.outputs);
  press($("listen"), speaker);
};
document.onkeydown = event => {
  if (!state || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const { low, high } = about.controls.width_deg;
  const widen = by => send("set", { width_deg: Math.min(Math.max(state.settings.width_deg + by, low), high) });
  const action = {
    ArrowLeft: () => steer(state.sector_deg + 5), ArrowRight: () => steer(state.sector_deg - 5),
    ...(event.target === $("radar") && { ArrowUp: () => widen(2), ArrowDown: () => widen(-2) }),
    e: $("everyone").onclick, f: $("follow").onclick, b: $("compare").onclick,
  }[event.key] ?? (/^[1-9]$/.test(event.key) && (() => $("talkers").children[event.key - 1]?.click()));
  if (action) { event.preventDefault(); action(); }
};
connect();
